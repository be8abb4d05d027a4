// Subtracts one peak from another. Blocks that both sides have cancel out, the most alike first. Each that is
// left is then held against all that the good side made, to tell how it differs.

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include "harness/analysis/causes/causes.hpp"

namespace membisect {
namespace {

using Likeness = std::string (*)(const Blocks&);  // empty for blocks that it does not apply to

std::int64_t elements_of(const Blocks& blocks) {
  const Sizes shape = blocks.shape.value_or(Sizes{});
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
}

std::string function_of(const Blocks& one) { return one.file + " " + one.function; }
std::string tensor_of(const Blocks& one) {
  return one.inner_operator + " " + describe_tensor(one.dtype, one.shape);
}

constexpr std::array<Likeness, 8> likenesses{
    [](const Blocks& one) {
      return fmt::format("{} {} {} {} {} {}", name_of(one.role), one.site, function_of(one), one.code,
                         one.module, tensor_of(one));
    },
    [](const Blocks& one) {
      return fmt::format("{} {} {} {}", name_of(one.role), one.site, function_of(one), tensor_of(one));
    },
    [](const Blocks& one) { return one.file.empty() ? "" : function_of(one) + " " + tensor_of(one); },
    [](const Blocks& one) {
      return one.shape ? fmt::format("{} {}", name_of(one.role), tensor_of(one)) : "";
    },
    [](const Blocks& one) {
      return one.shape ? fmt::format("{} {} {}", name_of(one.role), one.dtype, elements_of(one)) : "";
    },
    [](const Blocks& one) { return one.shape ? fmt::format("{} {}", one.dtype, elements_of(one)) : ""; },
    [](const Blocks& one) { return one.shape ? "" : fmt::format("{} {}", one.site, one.file); },
    [](const Blocks& one) { return one.shape || one.file.empty() ? "" : one.file; }};

/// Takes from both as much as they have in common.
void cancel(Blocks& bad, Blocks& good) {
  const Bytes common = std::min(bad.bytes, good.bytes);
  resize(bad, bad.bytes - common);
  resize(good, good.bytes - common);
}

void cancel_alike(std::vector<Blocks>& bad, std::vector<Blocks>& good, Likeness likeness) {
  std::multimap<std::string, Blocks*> open;
  for (Blocks& blocks : good) {
    if (blocks.bytes > 0) open.emplace(likeness(blocks), &blocks);
  }
  open.erase("");
  for (Blocks& blocks : bad) {
    if (blocks.bytes <= 0) continue;
    for (auto [other, end] = open.equal_range(likeness(blocks)); other != end; ++other)
      cancel(blocks, *other->second);
  }
}

bool is_narrower(const Blocks& good, const Blocks& bad) {
  const auto bits_of = [](const std::string& dtype) {
    const std::size_t digits = dtype.find_first_of("0123456789");
    return digits == std::string::npos ? 8 : std::stoi(dtype.substr(digits));
  };
  return !good.dtype.empty() && !bad.dtype.empty() && good.shape == bad.shape &&
         bits_of(good.dtype) < bits_of(bad.dtype);
}

bool is_smaller(const Blocks& good, const Blocks& bad) {
  return good.shape && bad.shape && good.shape->size() == bad.shape->size() && good.dtype == bad.dtype &&
         elements_of(good) < elements_of(bad);
}

bool is_same_place(const Blocks& good, const Blocks& bad) {
  return function_of(good) == function_of(bad) && good.module == bad.module &&
         (!bad.file.empty() || good.site == bad.site);
}

/// A backward pass has no lines, and one operator for all kernels. The forward pass often made the same
/// buffer.
void prefer_forward_origin(Blocks& blocks, const Census& bad, const Census& good) {
  const auto is_like = [&](const Blocks& other) {
    return other.shape == blocks.shape && other.dtype == blocks.dtype;
  };
  if (!blocks.is_of_backward || blocks.role != BlockRole::temporary || !blocks.shape ||
      std::ranges::any_of(good.live, is_like))
    return;
  const auto forward = std::ranges::find_if(
      bad.live, [&](const Blocks& other) { return !other.is_of_backward && is_like(other); });
  if (forward == bad.live.end()) return;
  const Blocks own = std::exchange(blocks, *forward);
  std::tie(blocks.bytes, blocks.count, blocks.role) = std::tie(own.bytes, own.count, own.role);
}

class Contrast {
 public:
  Contrast(const Census& good, std::vector<Blocks>& left) : good_(good), left_(left) {}

  Cause of(const Blocks& bad) {
    const auto is_same_call = [&](const Blocks& good) {
      return is_same_place(good, bad) && good.inner_operator == bad.inner_operator;
    };
    const auto is_same = [&](const Blocks& good) {
      return is_same_call(good) && tensor_of(good) == tensor_of(bad);
    };
    Cause cause{bad, Mismatch::added};
    const auto replaces = [&](const auto& is_its_like) { return take(cause.blocks, is_its_like); };
    if (const Blocks* narrow =
            replaces([&](const Blocks& good) { return is_same_call(good) && is_narrower(good, bad); })) {
      cause.change = Mismatch::dtype, cause.good_dtype = narrow->dtype;
    } else if (const Blocks* small = replaces(
                   [&](const Blocks& good) { return is_same_call(good) && is_smaller(good, bad); })) {
      cause.change = Mismatch::shape, cause.good_shape = small->shape;
    } else if (made(is_same) != nullptr) {
      cause.change = made([&](const Blocks& good) { return good.bytes > 0 && is_same(good); }) != nullptr
                         ? Mismatch::more
                         : Mismatch::lifetime;
    } else if (const Blocks* cast = replaces(
                   [&](const Blocks& good) { return good.role == bad.role && is_narrower(good, bad); })) {
      cause.change = Mismatch::dtype, cause.good_dtype = cast->dtype;
    } else {
      compare_with_freed(cause, is_same_call);
    }
    return cause;
  }

 private:
  using Test = std::function<bool(const Blocks&)>;

  /// The one with the most elements, of all that the good side made.
  [[nodiscard]] const Blocks* made(const Test& test) const {
    const Blocks* best = nullptr;
    for (const Blocks& blocks : good_.live) {
      if (test(blocks) && (best == nullptr || elements_of(blocks) > elements_of(*best))) best = &blocks;
    }
    return best;
  }

  /// Leaves in `bad` what it has beyond as many of the good side's blocks, for which it stands.
  const Blocks* take(Blocks& bad, const Test& test) {
    const Blocks* first = nullptr;
    std::int64_t unmatched = bad.count;
    for (Blocks& good : left_) {
      if (unmatched == 0 || good.bytes <= 0 || !test(good)) continue;
      const std::int64_t count = std::min(unmatched, good.count);
      const Bytes bytes = good.bytes / good.count * count;
      unmatched -= count;
      bad.bytes -= bytes;
      resize(good, good.bytes - bytes);
      if (first == nullptr) first = &good;
    }
    return first;
  }

  void compare_with_freed(Cause& cause, const Test& is_same_call) const {
    const Blocks& bad = cause.blocks;
    const Test is_other_kernel = [&](const Blocks& good) {
      // What prepares an operator's input is no kernel of it.
      return is_same_place(good, bad) && good.outer_operator == bad.outer_operator && is_kernel(good) &&
             is_kernel(bad);
    };
    if (const Blocks* narrow =
            made([&](const Blocks& good) { return is_same_call(good) && is_narrower(good, bad); })) {
      cause.change = Mismatch::dtype, cause.good_dtype = narrow->dtype;
    } else if (const Blocks* other = made(is_same_call) == nullptr ? made(is_other_kernel) : nullptr) {
      cause.change = Mismatch::kernel, cause.good_operator = other->inner_operator;
    } else if (const Blocks* small = made([&](const Blocks& good) {
                 return is_same_call(good) && good.code == bad.code && is_smaller(good, bad);
               })) {
      cause.change = Mismatch::shape, cause.good_shape = small->shape;
    } else if (bad.shape && !bad.code.empty() && made([&](const Blocks& good) {
                                                   return good.code == bad.code &&
                                                          tensor_of(good) == tensor_of(bad);
                                                 }) != nullptr) {
      cause.change = Mismatch::lifetime;
    }
  }

  static bool is_kernel(const Blocks& blocks) {
    return !blocks.inner_operator.empty() && blocks.inner_operator != "aten::_to_copy" &&
           blocks.inner_operator != "aten::clone";
  }

  const Census& good_;
  std::vector<Blocks>& left_;  // of the good side's live blocks
};

}  // namespace

std::vector<Cause> causes_of_excess(const Census& bad, const Census& good) {
  const Bytes excess = bytes_in(bad.live) - bytes_in(good.live);
  std::vector<Blocks> more = bad.live;
  std::vector<Blocks> left = good.live;
  for (const Likeness likeness : likenesses) cancel_alike(more, left, likeness);
  std::erase_if(more,
                [&](const Blocks& blocks) { return blocks.bytes <= std::max<Bytes>(0, excess / 1000); });
  std::ranges::stable_sort(more, std::greater{}, &Blocks::bytes);
  Contrast contrast(good, left);
  std::vector<Cause> causes;
  for (Blocks& blocks : more) {
    prefer_forward_origin(blocks, bad, good);
    causes.push_back(contrast.of(blocks));
  }
  // The two peaks may fall at other moments of a step, each with the temporaries of its own.
  for (Cause& cause : causes) {
    for (Blocks& other : left) {
      if (cause.change == Mismatch::lifetime && cause.blocks.role == BlockRole::temporary)
        cancel(cause.blocks, other);
    }
  }
  return main_causes(causes, excess);
}

}  // namespace membisect
