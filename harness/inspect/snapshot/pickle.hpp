#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <streambuf>
#include <string>
#include <string_view>
#include <vector>

namespace membisect::snapshot {

/// The message completes a sentence that begins with the file's name.
struct Refused : std::runtime_error {
  using std::runtime_error::runtime_error;
};

constexpr std::uint64_t most_pickle_bytes = std::uint64_t{4} << 30;
constexpr std::uint32_t most_pickle_values = 250'000'000;
constexpr int deepest_pickle = 64;

/// The plain data in a pickle of protocol 2 to 5. No opcode that names or calls something is implemented.
class Pickle {
 public:
  /// Below `size()`. A value that the pickle repeats has one.
  using Ref = std::uint32_t;
  enum class Type : std::uint8_t { none, integer, real, text, list, dict };
  static constexpr Ref none = 0;

  /// Reads up to `size` bytes, a piece at a time. Throws Refused.
  Pickle(std::streambuf& source, std::uint64_t size);

  [[nodiscard]] Ref root() const { return root_; }
  [[nodiscard]] std::size_t size() const { return nodes_.size(); }

  /// Truth values are integers, bytes are text, and tuples and sets are lists.
  [[nodiscard]] Type type(Ref value) const { return nodes_[value].type; }

  /// Its low 64 bits.
  [[nodiscard]] std::int64_t integer(Ref value) const { return nodes_[value].number; }

  [[nodiscard]] std::string_view text(Ref value) const {
    return {texts_.data() + nodes_[value].number, nodes_[value].size};
  }

  /// In a dict, keys and values take turns.
  [[nodiscard]] std::span<const Ref> items(Ref value) const {
    return {items_.data() + nodes_[value].number, nodes_[value].size};
  }

 private:
  class Machine;

  struct Node {
    Type type = Type::none;
    std::uint8_t depth = 0;
    bool has_room = false;  // for as many items as the next power of two
    std::uint32_t size = 0;
    std::int64_t number = 0;  // or where its bytes or items begin
  };

  std::string texts_;
  std::vector<Node> nodes_;
  std::vector<Ref> items_;
  Ref root_ = none;
};

}  // namespace membisect::snapshot
