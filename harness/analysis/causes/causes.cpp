#include "harness/analysis/causes/causes.hpp"

#include <algorithm>
#include <cmath>

namespace membisect {

Bytes bytes_in(const std::vector<Blocks>& all) {
  Bytes bytes = 0;
  for (const Blocks& blocks : all) bytes += blocks.bytes;
  return bytes;
}

void resize(Blocks& blocks, Bytes bytes) {
  const double share = static_cast<double>(bytes) / static_cast<double>(std::max<Bytes>(1, blocks.bytes));
  blocks.count =
      std::max<std::int64_t>(bytes > 0 ? 1 : 0, std::llround(share * static_cast<double>(blocks.count)));
  blocks.bytes = bytes;
}

std::vector<Cause> main_causes(const std::vector<Cause>& all, Bytes whole) {
  constexpr std::size_t most_causes = 40;
  const auto key_of = [](const Cause& cause) {
    const Blocks& one = cause.blocks;
    return std::tuple(cause.change, one.role, one.file, one.line, one.file.empty() ? one.site : "",
                      one.inner_operator, one.shape, one.dtype);
  };
  std::map<decltype(key_of(Cause{})), Cause> joined;
  for (const Cause& cause : all) {
    if (cause.blocks.bytes <= 0) continue;
    const auto [known, is_new] = joined.try_emplace(key_of(cause), cause);
    if (is_new) continue;
    const Blocks before = known->second.blocks;
    if (cause.blocks.bytes > before.bytes) known->second = cause;
    known->second.blocks.bytes = before.bytes + cause.blocks.bytes;
    known->second.blocks.count = before.count + cause.blocks.count;
  }
  std::vector<Cause> causes;
  causes.reserve(joined.size());
  for (auto& [key, cause] : joined) causes.push_back(std::move(cause));
  std::ranges::stable_sort(causes, std::greater{}, [](const Cause& cause) { return cause.blocks.bytes; });
  std::size_t kept = 0;
  for (Bytes sum = 0; kept < std::min(causes.size(), most_causes) && 50 * sum < 49 * whole; ++kept)
    sum += causes[kept].blocks.bytes;
  causes.resize(kept);
  return causes;
}

Makeup makeup_of(const Census& peak) {
  Makeup makeup;
  for (const Blocks& blocks : peak.live) {
    if (peak.has_roles && blocks.bytes > 0) makeup.by_role[blocks.role] += blocks.bytes;
    makeup.causes.push_back({blocks});
  }
  makeup.causes = main_causes(makeup.causes, bytes_in(peak.live));
  return makeup;
}

std::vector<SiteShare> library_lines_of(const Census& bad, const Census& good) {
  constexpr std::size_t most_lines = 10;
  // By their text, since their numbers differ.
  std::map<std::tuple<std::string, std::string, std::string>, SiteShare> by_text;
  for (const Census* side : {&bad, &good}) {
    for (const Blocks& blocks : side->live) {
      if (blocks.bytes <= 0 || blocks.file.empty()) continue;
      SiteShare& share = by_text
                             .try_emplace({blocks.file, blocks.function, blocks.code},
                                          SiteShare{blocks.library_site(), blocks.code, 0})
                             .first->second;
      (side == &bad ? share.bad : *share.good) += blocks.bytes;
    }
  }
  std::vector<SiteShare> lines;
  lines.reserve(by_text.size());
  for (const auto& [text, share] : by_text) lines.push_back(share);
  std::ranges::stable_sort(lines, std::greater{},
                           [](const SiteShare& one) { return std::max(one.bad, *one.good); });
  lines.resize(std::min(lines.size(), most_lines));
  return lines;
}

}  // namespace membisect
