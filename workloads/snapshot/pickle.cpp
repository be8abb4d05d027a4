#include "workloads/snapshot/pickle.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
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
  explicit Machine(Pickle& pickle)
      : pickle_(pickle), nodes_(pickle.nodes_), at_(pickle.bytes_.data()), end_(at_ + pickle.bytes_.size()) {}

  Ref run() {
    for (auto opcode = read<Opcode>(); opcode != Opcode::stop; opcode = read<Opcode>()) {
      // Most of a snapshot is references to its frames.
      if (opcode == Opcode::binget) {
        push_again(read<std::uint8_t>());
      } else if (opcode == Opcode::long_binget) {
        push_again(read<std::uint32_t>());
      } else {
        perform(opcode);
      }
    }
    if (stack_.size() != 1 || !marks_.empty()) damaged();
    return stack_[0];
  }

 private:
  void perform(Opcode opcode) {
    using enum Opcode;
    // clang-format off
    switch (opcode) {
      case proto: return check_protocol(read<std::uint8_t>());
      case frame: take(sizeof(std::uint64_t)); return;
      case mark: return open();
      case memoize: return remember(memo_.size());
      case binput: return remember(read<std::uint8_t>());
      case long_binput: return remember(read<std::uint32_t>());
      case none: return push(Pickle::none);
      case newfalse: return push_integer(0);
      case newtrue: return push_integer(1);
      case binint1: return push_integer(read<std::uint8_t>());
      case binint2: return push_integer(read<std::uint16_t>());
      case binint: return push_integer(read<std::int32_t>());
      case long1: return push_long(read<std::uint8_t>());
      case long4: return push_long(read<std::uint32_t>());
      case binfloat: take(sizeof(double)); return push(add({Type::real}));
      case short_binunicode: case short_binbytes: return push_text(read<std::uint8_t>());
      case binunicode: case binbytes: return push_text(read<std::uint32_t>());
      case binunicode8: case binbytes8: case bytearray8: return push_text(read<std::uint64_t>());
      case empty_list: case empty_tuple: case empty_set: return push(add({Type::list}));
      case empty_dict: return push(add({Type::dict}));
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

  [[nodiscard]] std::ptrdiff_t offset() const { return at_ - pickle_.bytes_.data(); }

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
    throw Refused(
        fmt::format("is cut short after {} bytes; copy it again, or let the program finish writing it",
                    pickle_.bytes_.size()));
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
    if (size > static_cast<std::uint64_t>(end_ - at_)) cut_short();
    return std::exchange(at_, at_ + size);
  }

  template <typename T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value), sizeof value);
    return value;
  }

  Ref add(const Node& node) {
    if (nodes_.size() == most_pickle_values)
      throw Refused("has more than 250 million values; record with a lower max_entries");
    nodes_.push_back(node);
    return static_cast<Ref>(nodes_.size() - 1);
  }

  void push(Ref value) {
    if (stack_.size() == most_waiting) too_deep();
    stack_.push_back(value);
  }

  void push_again(std::uint32_t index) {
    if (index >= memo_.size()) damaged();
    push(memo_[index]);
  }

  void push_integer(std::int64_t number) { push(add({.type = Type::integer, .number = number})); }

  void push_long(std::uint32_t size) {
    const char* digits = take(size);
    std::int64_t number = size > 0 && (digits[size - 1] & 0x80) != 0 ? -1 : 0;
    std::memcpy(&number, digits, std::min<std::size_t>(size, sizeof number));
    push_integer(number);
  }

  void push_text(std::uint64_t size) {
    const std::ptrdiff_t start = offset();
    take(size);
    push(add({.type = Type::text, .size = static_cast<std::uint32_t>(size), .number = start}));
  }

  void remember(std::size_t index) {
    // Picklers count up from 0 or 1.
    if (stack_.empty() || index > memo_.size() + 1) damaged();
    while (memo_.size() <= index) memo_.push_back(Pickle::none);
    memo_[index] = stack_.back();
  }

  void open() {
    if (marks_.size() == deepest_pickle) too_deep();
    marks_.push_back(stack_.size());
  }

  /// How many values lie above the last mark, which it removes.
  std::size_t close() {
    if (marks_.empty()) damaged();
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void require(std::size_t count) const {
    if (stack_.size() < count + (marks_.empty() ? 0 : marks_.back())) damaged();
  }

  void push_tuple(std::size_t count) {
    require(count);
    const Ref tuple = add({Type::list});
    move_into(nodes_[tuple], count);
    push(tuple);
  }

  void extend(Type type, std::size_t count) {
    require(count + 1);
    Node& container = nodes_[stack_[stack_.size() - count - 1]];
    if (container.type != type || (type == Type::dict && count % 2 != 0)) damaged();
    move_into(container, count);
  }

  /// A long list comes in batches, between which its items' own items are stored. It then moves to the end.
  void move_into(Node& container, std::size_t count) {
    std::vector<Ref>& items = pickle_.items_;
    const std::span<const Ref> added(stack_.data() + stack_.size() - count, count);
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
    stack_.resize(stack_.size() - count);
  }

  Pickle& pickle_;
  std::vector<Node>& nodes_;
  const char* at_;
  const char* end_;
  std::vector<Ref> stack_;
  std::vector<std::size_t> marks_;
  std::vector<Ref> memo_;
};

Pickle::Pickle(std::string_view bytes) : bytes_(bytes) {
  // Enough for a usual snapshot, so that nothing is copied as they grow. Untouched pages cost nothing.
  nodes_.reserve(bytes.size() / 12 + 1);
  items_.reserve(bytes.size() / 2);
  nodes_.emplace_back();
  root_ = Machine(*this).run();
}

}  // namespace membisect::snapshot
