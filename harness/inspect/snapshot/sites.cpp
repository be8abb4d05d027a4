#include "harness/inspect/snapshot/sites.hpp"

#include <fmt/format.h>

#include "harness/inspect/logs/user_code.hpp"

namespace membisect::snapshot {

Holding site_of(const Snapshot& snapshot, StackId stack) {
  const auto& frames = snapshot.stacks[stack];
  if (frames.empty()) return {};
  const auto remoteness = [&](std::uint32_t id) {
    const std::string& file = snapshot.texts[snapshot.frames[id].file];
    if (snapshot.frames[id].line == 0) return 3;
    if (is_users_file(file)) return 0;
    return contains(file, "packages/torch/") || contains(file, "packages\\torch\\") || file.starts_with('<')
               ? 2
               : 1;
  };
  const Frame& frame = snapshot.frames[*std::ranges::min_element(frames, {}, remoteness)];
  const std::string& function = snapshot.texts[frame.function];
  if (frame.line != 0) return {fmt::format("{}:{}", snapshot.texts[frame.file], frame.line), function};
  // The backward pass runs on a thread that has no Python frames.
  const std::string node = function.substr(0, function.find("::apply("));
  return {"", node.substr(node.rfind(':') + 1)};
}

void Tally::add(StackId stack, Bytes bytes) {
  auto& [sum, blocks] = by_stack_[stack];
  sum += bytes;
  blocks += bytes < 0 ? -1 : 1;
}

std::vector<Holding> Tally::sites() const {
  std::map<std::pair<std::string, std::string>, std::pair<Bytes, std::int64_t>> by_place;
  for (const auto& [stack, sums] : by_stack_) {
    const Holding site = site_of(snapshot_, stack);
    auto& [bytes, blocks] = by_place[{site.place, site.function}];
    bytes += sums.first;
    blocks += sums.second;
  }
  std::vector<Holding> sites;
  sites.reserve(by_place.size());
  for (const auto& [key, sums] : by_place) sites.push_back({key.first, key.second, sums.first, sums.second});
  std::ranges::stable_sort(sites, std::greater{}, &Holding::bytes);
  return sites;
}

}  // namespace membisect::snapshot
