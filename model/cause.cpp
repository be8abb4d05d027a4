#include "model/cause.hpp"

#include <fmt/format.h>

#include "model/text.hpp"

namespace membisect {
namespace {

std::string purpose_of(const Blocks& blocks) {
  switch (blocks.role) {
    case BlockRole::parameter:
      return ", as parameters";
    case BlockRole::gradient:
      return ", as gradients";
    case BlockRole::optimizer:
      return ", as the optimizer's state";
    case BlockRole::activation:
      return ", saved for backward";
    case BlockRole::graph_pool:
      return ", in the private pools of CUDA graphs";
    default:
      return "";
  }
}

std::string contrast_of(const Cause& cause) {
  switch (cause.change) {
    case Mismatch::added:
      return ", which the good side lacks";
    case Mismatch::kernel:
      return ", where the good side calls " + cause.good_operator;
    case Mismatch::dtype:
      return ", where the good side has " + cause.good_dtype;
    case Mismatch::shape:
      return ", where the good side has " + describe_tensor("", cause.good_shape);
    case Mismatch::more:
      return ", beyond those of the good side";
    case Mismatch::lifetime:
      return ", which the good side makes too, but does not have at its peak";
    default:
      return "";
  }
}

}  // namespace

std::string Blocks::library_site() const { return file.empty() ? "" : fmt::format("{}:{}", file, line); }

std::string describe_tensor(const std::string& dtype, const std::optional<Sizes>& shape) {
  if (!shape) return dtype;
  return fmt::format("{}{}[{}]", dtype, dtype.empty() ? "" : " ", fmt::join(*shape, ", "));
}

std::string describe(const Cause& cause) {
  const Blocks& blocks = cause.blocks;
  const std::string tensor = describe_tensor(blocks.dtype, blocks.shape);
  std::string text = !blocks.shape ? counted(blocks.count, tensor.empty() ? "block" : tensor + " tensor")
                     : blocks.count == 1 ? "one " + tensor
                                         : fmt::format("{} of {}", blocks.count, tensor);
  if (!blocks.inner_operator.empty()) text += " from " + blocks.inner_operator;
  if (!blocks.module.empty()) text += " in " + blocks.module;
  return text + purpose_of(blocks) + contrast_of(cause);
}

}  // namespace membisect
