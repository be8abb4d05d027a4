#include "reports/remedy.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace membisect {
namespace {

std::string_view by_known_holder(const Holder& holder) {
  const auto is_in = [&](std::string_view package) {
    return std::ranges::count(holder.packages, package) > 0;
  };
  if (holder.kind == HolderKind::object && holder.type == "itertools.cycle")
    return "itertools.cycle keeps every item for its next pass; iterate the loader afresh in a loop instead";
  if (is_in("accelerate") && holder.attribute() == "_models")
    return "the accelerator keeps every model that it prepares; prepare one and reuse it, or call "
           "free_memory()";
  if (is_in("transformers") && holder.function == "evaluation_loop")
    return "the Trainer gathers all outputs for every sample; return only the logits from compute_loss, "
           "or set preprocess_logits_for_metrics or batch_eval_metrics";
  if (is_in("torch") && holder.path.ends_with("_hooks"))
    return "a hook is added in each step; register it once, or remove() its handle";
  if (holder.kind == HolderKind::object && holder.type == "functools._lru_cache_wrapper")
    return "the cache keeps its arguments and results; give it a maxsize, or a key that repeats";
  return "";
}

std::string_view by_holder(const Finding& finding, const Holder& holder) {
  if (const std::string_view known = by_known_holder(holder); !known.empty()) return known;
  switch (holder.kind) {
    case HolderKind::graph:
      if (finding.kind == Kind::leak)
        return "keep loss.item() or tensor.detach(), not the tensor with its graph; evaluate under "
               "torch.no_grad()";
      return "each forward pass keeps its activations until backward; call backward after each, or use "
             "torch.no_grad() if none is needed";
    case HolderKind::native:
      if (!holder.type.empty())
        return "an object written in C keeps them, such as a StringIO or a registry of callbacks; see what "
               "that line adds to";
      return "no Python object holds it, so it is likely a library's doing; bisect against an older or newer "
             "release";
    case HolderKind::processes:
      return "each step starts processes that never end; create the DataLoader or pool once, or shut it down";
    default:
      return "";
  }
}

}  // namespace

std::string remedy_for(const Finding& finding) {
  if (const auto& cure = finding.cure) {
    return fmt::format("allocator={} {}: with it, the most reserved was {}, against {}", cure->setting,
                       cure->works ? "cures it" : "does not cure it, so pad sizes to a few values",
                       format_size(cure->reserved_after), format_size(cure->reserved_before));
  }
  if (finding.metric == Metric::cuda_reserved)
    return "blocks of ever-new sizes cannot be reused; pad sizes to a few values, or start with the largest";
  if (finding.kind == Kind::fragmentation)
    return "small blocks that are kept pin the holes left by large ones; write results into one tensor made "
           "beforehand, or set MALLOC_MMAP_THRESHOLD_=65536";
  if (finding.kind == Kind::garbage)
    return "break the reference cycle, with del or a weakref, or call gc.collect() every few steps";
  if (finding.kind == Kind::leak && !finding.is_climbing()) return "";
  if (finding.metric == Metric::cuda_external)
    return "it is outside PyTorch's allocator: look for an extension, or for streams, handles or process "
           "groups that are made again and again";
  if (const auto remedy = finding.held_by ? by_holder(finding, *finding.held_by) : ""; !remedy.empty())
    return std::string(remedy);
  if (finding.kind == Kind::peak && finding.step.empty()) return "load less at once, or give it more memory";
  if (finding.kind == Kind::peak)
    return "make the largest step smaller: bound a batch by its total size, or split it and add up the "
           "gradients";
  if (finding.metric == Metric::host_shared)
    return "a batch from a worker is shared memory and holds a file descriptor; keep a clone() of it instead";
  if (finding.kind == Kind::accumulation)
    return "reduce each result as it comes, to a number or a running total, rather than gathering them all";
  return "keep less of each step, such as a number from item(), or bound or clear what holds it";
}

}  // namespace membisect
