#pragma once

// What a recording consists of. This folder is also compiled against each environment's LibTorch, so it keeps
// to C++17, and to the standard library and zstd.

#include <cstdint>
#include <string>
#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

namespace membisect::recording {

using Number = std::int64_t;
using Numbers = std::vector<Number>;

/// A tensor, by the order of its appearance from 1.
enum class Id : Number { none = 0 };
using Ids = std::vector<Id>;

constexpr Number on_cpu = -1;

struct Shape {
  Number dtype = 0;  // a c10::ScalarType
  Number device = on_cpu;
  Numbers sizes;
  Numbers strides;
  Number offset = 0;

  auto fields() { return std::tie(dtype, device, sizes, strides, offset); }
};

struct Value {
  enum class Kind : std::uint8_t {
    omitted,  // left to the default of the torch that replays it
    none,
    boolean,
    integer,
    real,
    text,
    device,
    tensor,
    list,
    wrapped,  // its one item is a number that was passed as a tensor
    complex,  // of its two items
    group,    // a process group, by the order of its making from 0
    reduction,
    last = reduction
  };

  Kind kind = Kind::omitted;
  Number number = 0;
  double real = 0;
  Id tensor = Id::none;
  std::string text;
  std::vector<Value> items;
};

struct Output {
  Id id = Id::none;  // a known one after work in place
  Shape shape;

  auto fields() { return std::tie(id, shape); }
};

/// Something that was not captured, and what stands in for it.
struct Gap {
  std::string what;
  std::string stand_in;

  auto fields() { return std::tie(what, stand_in); }
};

/// Stream 0 of a file. Rank r is stream r + 1.
struct Header {
  std::string torch;
  Number ranks = 1;
  bool needs_gpu = false;  // else a machine without one replays it on the CPU
  std::vector<Gap> gaps;

  auto fields() { return std::tie(torch, ranks, needs_gpu, gaps); }
};

/// Numbered from 0 in each stream, before its first call.
struct Operator {
  std::string name;  // such as "aten::add"
  std::string overload;
  std::vector<std::string> parameters;

  auto fields() { return std::tie(name, overload, parameters); }
};

/// These are neither recorded nor replayed.
inline bool touches_files(const std::string& callee) {
  return callee == "aten::from_file" || callee == "aten::save" || callee == "aten::_print";
}

struct Call {
  Number callee = 0;
  std::vector<Value> arguments;
  std::vector<Output> outputs;  // all tensors among its results

  auto fields() { return std::tie(callee, arguments, outputs); }
};

/// A tensor that no recorded operator made. A known id is given the new storage, as by `tensor.data = ...`.
struct Input {
  Output tensor;
  Id alias = Id::none;      // a tensor whose storage it shares
  Number bytes = 0;         // of its own storage, otherwise
  bool is_foreign = false;  // not from torch's allocator, as with NumPy's arrays

  auto fields() { return std::tie(tensor, alias, bytes, is_foreign); }
};

/// Names the gradient that a backward pass left in a tensor.
struct Gradient {
  Id of = Id::none;
  Output gradient;

  auto fields() { return std::tie(of, gradient); }
};

/// `of.grad = gradient`.
struct SetGradient {
  Id of = Id::none;
  Id gradient = Id::none;

  auto fields() { return std::tie(of, gradient); }
};

/// As much of an index or a mask as makes a valid one with the same counts.
struct Contents {
  Id id = Id::none;
  Number least = 0;
  Number count_of_least = 0;
  Number next = 0;  // the least of the other values
  Number most = 0;
  Number distinct = 0;
  bool is_descending = false;
  Number sum = -1;  // only of lengths and counts

  auto fields() { return std::tie(id, least, count_of_least, next, most, distinct, is_descending, sum); }
};

/// Makes gradients flow from the outputs to the inputs of something that cannot be replayed.
struct OpaqueGradEdge {
  Ids inputs;
  Ids outputs;
  Ids saved;  // for its backward pass

  auto fields() { return std::tie(inputs, outputs, saved); }
};

struct Backward {
  Ids roots;
  Ids gradients;
  Ids inputs;
  bool retains_graph = false;
  bool creates_graph = false;
  bool accumulates = true;  // else the results are returned, as by torch.autograd.grad
  std::vector<Output> results;

  auto fields() {
    return std::tie(roots, gradients, inputs, retains_graph, creates_graph, accumulates, results);
  }
};

/// Holds for the calls that follow. Until it is set, each is the default of the torch that replays it.
struct Setting {
  enum class Kind : std::uint8_t {
    grad,
    inference,
    cpu_autocast,  // its dtype, or -1
    cuda_autocast,
    autocast_cache,
    default_dtype,
    device,
    stream,  // 0 for the default one, and the others by the order of their first use
    flash_attention,
    efficient_attention,
    math_attention,
    cudnn_attention,
    cudnn,
    cudnn_benchmark,
    mkldnn,
    deterministic,
    saved_tensor_hooks,
    last = saved_tensor_hooks
  };

  Kind kind = Kind::grad;
  Number value = 0;

  auto fields() { return std::tie(kind, value); }
};

struct Action {
  enum class Kind : std::uint8_t {
    step,  // one begins
    end,   // the last step is whole, and nothing follows
    drop,

    require_grad,
    require_no_grad,
    empty_cache,
    clear_autocast_cache,
    last = clear_autocast_cache
  };

  Kind kind = Kind::step;
  Id id = Id::none;

  auto fields() { return std::tie(kind, id); }
};

/// All ranks make a process group. The first is the whole world.
struct Group {
  Numbers ranks;

  auto fields() { return std::tie(ranks); }
};

/// What the recorder cannot interpret until the run is over. A finished recording has none.
struct Hint {
  enum class Kind : std::uint8_t {
    iteration,  // of loop `number`; `count` is how many began, since those without events leave no hint
    released,   // Python has let go of the tensor, which lives on
    revived,    // it is used again, so it was not dropped
    rank,
    last = rank
  };

  Kind kind = Kind::iteration;
  Id id = Id::none;
  Number number = 0;
  Number count = 0;

  auto fields() { return std::tie(kind, id, number, count); }
};

/// The position of each is its tag in the file.
using Event = std::variant<Header, Operator, Call, Input, Gradient, SetGradient, Contents, OpaqueGradEdge,
                           Backward, Setting, Action, Group, Hint>;

/// Steps that can be played again after their last: `first` up to but not `end`, counted from 0. In each
/// further round, the ids above `threshold` are `shift` higher.
struct Repeat {
  Number first = 0;
  Number end = 0;
  Number threshold = 0;
  Number shift = 0;
};

inline bool is(const Event& event, Action::Kind kind) {
  const auto* action = std::get_if<Action>(&event);
  return action != nullptr && action->kind == kind;
}

template <typename T>
inline constexpr bool is_vector = false;
template <typename T>
inline constexpr bool is_vector<std::vector<T>> = true;

/// Calls `visit` with each id in an event, or in a part of one, that names something.
template <typename Part, typename Visit>
void for_each_id(Part& part, const Visit& visit) {
  if constexpr (std::is_same_v<Part, Id>) {
    if (part != Id::none) visit(part);
  } else if constexpr (std::is_same_v<Part, Event>) {
    std::visit([&](auto& one) { for_each_id(one, visit); }, part);
  } else if constexpr (std::is_same_v<Part, Value>) {
    for_each_id(part.tensor, visit);
    for_each_id(part.items, visit);
  } else if constexpr (is_vector<Part>) {
    for (auto& item : part) for_each_id(item, visit);
  } else if constexpr (std::is_class_v<Part> && !std::is_same_v<Part, std::string>) {
    std::apply([&](auto&... field) { (for_each_id(field, visit), ...); }, part.fields());
  }
}

}  // namespace membisect::recording
