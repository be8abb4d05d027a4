#include "harness/analysis/causes/restatements.hpp"

#include <algorithm>

namespace membisect {
namespace {

/// What a graph's pool holds is counted as allocated, too.
bool is_part_of_pools(const Finding& finding, const Finding& pools) {
  return pools.metric == Metric::cuda_reserved && pools.main_role() == BlockRole::graph_pool &&
         finding.metric == Metric::cuda_allocated && finding.is_climbing() && finding.step == pools.step &&
         std::ranges::any_of(finding.causes, [&](const Cause& cause) {
           return cause.blocks.role == BlockRole::graph_pool && 3 * cause.blocks.bytes >= finding.bytes;
         });
}

/// A tensor that is replaced by ever larger ones leaves holes behind.
bool are_holes_of(const Finding& holes, const Finding& climb) {
  if (holes.kind != Kind::fragmentation || climb.metric != Metric::cuda_allocated ||
      climb.kind == Kind::peak || holes.causes.empty() || climb.causes.empty() ||
      (holes.is_climbing() && !climb.is_climbing()))
    return false;
  const Blocks& one = holes.causes[0].blocks;
  const Blocks& other = climb.causes[0].blocks;
  return std::tie(one.site, one.file, one.line, one.inner_operator) ==
         std::tie(other.site, other.file, other.line, other.inner_operator);
}

}  // namespace

bool is_one_pass(const Finding& finding) {
  return finding.kind == Kind::accumulation && finding.held_by && finding.held_by->is_of_one_pass;
}

void drop_restatements(std::vector<Finding>& findings) {
  const std::vector<Finding> all = findings;
  std::erase_if(findings, [&](const Finding& finding) {
    return std::ranges::any_of(all, [&](const Finding& other) {
      if (std::tie(other.rank, other.device) != std::tie(finding.rank, finding.device)) return false;
      if (other.kind == Kind::peak) return is_one_pass(finding) && other.metric == finding.metric;
      return is_part_of_pools(finding, other) || are_holes_of(finding, other);
    });
  });
}

}  // namespace membisect
