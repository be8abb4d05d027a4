#include "harness/inspect/snapshot/pickle.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <utility>

namespace membisect::snapshot {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int newest_protocol = 5;
// Python's pickler leaves at most 2,000 values waiting for each container that is open.
constexpr std::size_t most_waiting = 1 << 20;

/// Named as in Python's pickletools.
enum class Opcode : std::uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  persid = 'P',
  binpersid = 'Q',
  reduce = 'R',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  inst = 'i',
  long_binget = 'j',
  obj = 'o',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  newobj,
  ext1,
  ext2,
  ext4,
  tuple1,
  tuple2,
  tuple3,
  newtrue,
  newfalse,
  long1,
  long4,
  short_binunicode,
  binunicode8,
  binbytes8,
  empty_set,
  additems,
  frozenset,
  newobj_ex,
  stack_global,
  memoize,
  frame,
  bytearray8
};

}  // namespace

class Pickle::Machine {
 public:
  Machine(Pickle& pickle, std::streambuf& source, std::uint64_t size)
      : pickle_(pickle), nodes_(pickle.nodes_), source_(source), size_(size) {}

  Ref run() {
    for (auto opcode = read<Opcode>(); opcode != Opcode::stop; opcode = read<Opcode>()) {
      execute(opcode);
      push_references();
    }
    if (height_ != 1 || !marks_.empty()) damaged();
    return stack_->front();
  }

 private:
  /// Most of a snapshot is runs of references to its frames and keys. Anything unusual is left to `perform`.
  void push_references() {
    const char* at = at_;
    const std::span<const Ref> memo(memo_);
    std::size_t height = height_;
    while (height < most_waiting && end_ - at >= 5) {
      const bool is_long = static_cast<Opcode>(*at) == Opcode::long_binget;
      if (!is_long && static_cast<Opcode>(*at) != Opcode::binget) break;
      std::uint32_t index = 0;
      std::memcpy(&index, at + 1, sizeof index);
      index &= is_long ? UINT32_MAX : UINT8_MAX;
      if (index >= memo.size()) break;
      (*stack_)[height++] = memo[index];
      at += is_long ? 5 : 2;
    }
    at_ = at;
    height_ = height;
  }

  void execute(Opcode opcode) {
    using enum Opcode;
    // clang-format off
    switch (opcode) {
      case proto: return check_protocol(read<std::uint8_t>());
      case frame: take(sizeof(std::uint64_t)); return;
      case mark: return open();
      case memoize: return remember(memo_.size());
      case binput: return remember(read<std::uint8_t>());
      case long_binput: return remember(read<std::uint32_t>());
      case binget: return push_again(read<std::uint8_t>());
      case long_binget: return push_again(read<std::uint32_t>());
      case none: return push(Pickle::none);
      case newfalse: return push_integer(0);
      case newtrue: return push_integer(1);
      case binint1: return push_integer(read<std::uint8_t>());
      case binint2: return push_integer(read<std::uint16_t>());
      case binint: return push_integer(read<std::int32_t>());
      case long1: return push_long(read<std::uint8_t>());
      case long4: return push_long(read<std::uint32_t>());
      case binfloat: take(sizeof(double)); return push(add(Type::real));
      case short_binunicode: case short_binbytes: return push_text(read<std::uint8_t>());
      case binunicode: case binbytes: return push_text(read<std::uint32_t>());
      case binunicode8: case binbytes8: case bytearray8: return push_text(read<std::uint64_t>());
      case empty_list: case empty_tuple: case empty_set: return push(add(Type::list));
      case empty_dict: return push(add(Type::dict));
      case tuple1: return push_tuple(1);
      case tuple2: return push_tuple(2);
      case tuple3: return push_tuple(3);
      case tuple: case frozenset: return push_tuple(close());
      case append: return extend(Type::list, 1);
      case appends: case additems: return extend(Type::list, close());
      case setitem: return extend(Type::dict, 2);
      case setitems: return extend(Type::dict, close());
      case global: case stack_global: case reduce: case build: case inst: case obj: case newobj:
      case newobj_ex: case ext1: case ext2: case ext4: case persid: case binpersid: refuse_object();
      default: damaged();
    }
    // clang-format on
  }

  [[nodiscard]] std::uint64_t offset() const { return fetched_ - (end_ - at_); }

  [[noreturn]] void damaged() const {
    throw Refused(fmt::format("is damaged at byte {}; copy it again, as a binary file", offset() - 1));
  }

  [[noreturn]] void refuse_object() const {
    throw Refused(
        fmt::format("asks for Python code at byte {}, which a memory snapshot never does; nothing was run. "
                    "Write one with torch.cuda.memory._dump_snapshot()",
                    offset() - 1));
  }

  [[noreturn]] void cut_short() const {
    throw Refused(fmt::format(
        "is cut short after {} bytes; copy it again, or let the program finish writing it", size_));
  }

  [[noreturn]] static void too_deep() {
    throw Refused(fmt::format("nests more than {} deep, which no memory snapshot does", deepest_pickle));
  }

  static void check_protocol(int protocol) {
    if (protocol <= newest_protocol) return;
    throw Refused(
        fmt::format("has pickle protocol {}, and this membisect reads up to {}; write it with protocol=4",
                    protocol, newest_protocol));
  }

  const char* take(std::uint64_t size) {
    if (size > static_cast<std::uint64_t>(end_ - at_)) fetch(size);
    return std::exchange(at_, at_ + size);
  }

  [[gnu::noinline]] void fetch(std::uint64_t needed) {
    constexpr std::uint64_t piece = 32 << 10;
    const std::uint64_t left = size_ - offset();
    if (needed > left) cut_short();
    const std::size_t kept = end_ - at_;
    buffer_.erase(0, buffer_.size() - kept);
    buffer_.resize(std::min(left, std::max(needed, piece)));
    const auto wanted = static_cast<std::streamsize>(buffer_.size() - kept);
    if (source_.sgetn(&buffer_[kept], wanted) != wanted) cut_short();
    fetched_ += wanted;
    at_ = buffer_.data();
    end_ = at_ + buffer_.size();
  }

  template <typename T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value), sizeof value);
    return value;
  }

  Ref add(Type type, std::int64_t number = 0, std::uint32_t size = 0) {
    if (nodes_.size() == most_pickle_values)
      throw Refused("has more than 250 million values; record with a lower max_entries");
    // In place: copying a node that was just written field by field stalls the processor.
    Node& node = nodes_.emplace_back();
    node.type = type;
    node.size = size;
    node.number = number;
    return static_cast<Ref>(nodes_.size() - 1);
  }

  void push(Ref value) {
    if (height_ == most_waiting) too_deep();
    (*stack_)[height_++] = value;
  }

  void push_again(std::uint32_t index) {
    if (index >= memo_.size()) damaged();
    push(memo_[index]);
  }

  void push_integer(std::int64_t number) { push(add(Type::integer, number)); }

  void push_long(std::uint32_t size) {
    const char* digits = take(size);
    std::uint64_t bits = size > 0 && (digits[size - 1] & 0x80) != 0 ? UINT64_MAX : 0;
    for (std::size_t at = std::min<std::size_t>(size, sizeof bits); at-- > 0;)
      bits = bits << 8 | static_cast<std::uint8_t>(digits[at]);
    push_integer(static_cast<std::int64_t>(bits));
  }

  void push_text(std::uint64_t size) {
    const auto start = std::ssize(pickle_.texts_);
    pickle_.texts_.append(take(size), size);
    push(add(Type::text, start, static_cast<std::uint32_t>(size)));
  }

  void remember(std::size_t index) {
    // Picklers count up from 0 or 1.
    if (height_ == 0 || index > memo_.size() + 1) damaged();
    while (memo_.size() <= index) memo_.push_back(Pickle::none);
    memo_[index] = (*stack_)[height_ - 1];
  }

  void open() {
    if (marks_.size() == deepest_pickle) too_deep();
    marks_.push_back(height_);
  }

  /// How many values lie above the last mark, which it removes.
  std::size_t close() {
    if (marks_.empty()) damaged();
    const std::size_t count = height_ - marks_.back();
    marks_.pop_back();
    return count;
  }

  void require(std::size_t count) const {
    if (height_ < count + (marks_.empty() ? 0 : marks_.back())) damaged();
  }

  void push_tuple(std::size_t count) {
    require(count);
    const Ref tuple = add(Type::list);
    move_into(nodes_[tuple], count);
    push(tuple);
  }

  void extend(Type type, std::size_t count) {
    require(count + 1);
    Node& container = nodes_[(*stack_)[height_ - count - 1]];
    if (container.type != type || (type == Type::dict && count % 2 != 0)) damaged();
    move_into(container, count);
  }

  /// A long list comes in batches, between which its items' own items are stored. It then moves to the end.
  void move_into(Node& container, std::size_t count) {
    std::vector<Ref>& items = pickle_.items_;
    const std::span<const Ref> added(stack_->data() + height_ - count, count);
    int depth = container.depth;
    for (const Ref item : added) depth = std::max(depth, nodes_[item].depth + 1);
    if (depth > deepest_pickle) too_deep();
    container.depth = static_cast<std::uint8_t>(depth);
    const std::size_t size = container.size + count;
    if (container.size == 0) {
      container.number = std::ssize(items);
      items.insert(items.end(), added.begin(), added.end());
    } else {
      if (!container.has_room || size > std::bit_ceil<std::size_t>(container.size)) {
        const auto start = std::ssize(items);
        items.resize(items.size() + std::bit_ceil(size));
        std::copy_n(items.begin() + container.number, container.size, items.begin() + start);
        container.number = start;
        container.has_room = true;
      }
      std::ranges::copy(added, items.begin() + container.number + container.size);
    }
    container.size = static_cast<std::uint32_t>(size);
    height_ -= count;
  }

  Pickle& pickle_;
  std::vector<Node>& nodes_;
  std::streambuf& source_;
  std::uint64_t size_;
  std::uint64_t fetched_ = 0;
  std::string buffer_;
  const char* at_ = nullptr;
  const char* end_ = nullptr;
  std::unique_ptr<std::array<Ref, most_waiting>> stack_ =
      std::make_unique_for_overwrite<std::array<Ref, most_waiting>>();
  std::size_t height_ = 0;
  std::vector<std::size_t> marks_;
  std::vector<Ref> memo_;
};

Pickle::Pickle(std::streambuf& source, std::uint64_t size) {
  if (size >= most_pickle_bytes) throw Refused("has 4 GiB or more; record with a lower max_entries");
  // Enough for a usual snapshot, so that nothing is copied as they grow. Untouched pages cost nothing.
  nodes_.reserve(size / 12 + 1);
  items_.reserve(size / 2);
  nodes_.emplace_back();
  root_ = Machine(*this, source, size).run();
}

}  // namespace membisect::snapshot
