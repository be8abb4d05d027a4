#include "harness/util/diff_line_map.hpp"

#include <algorithm>
#include <ranges>

#include "model/text.hpp"

namespace membisect {
namespace {

/// The first line and the count of "-3,2" or "+7".
std::pair<std::int64_t, std::int64_t> range_in(std::string_view text) {
  const auto numbers = split(text.substr(1), ',');
  const std::int64_t count = numbers.size() > 1 ? std::stoll(std::string(numbers[1])) : 1;
  return {std::stoll(std::string(numbers[0])) + (count == 0 ? 1 : 0), count};
}

bool starts_loop(std::string_view code) {
  return code.starts_with("for ") || code.starts_with("while ") || code.starts_with("async for ");
}

}  // namespace

DiffLineMap::DiffLineMap(std::string_view patch) {
  SourceLine before;
  SourceLine after;
  std::size_t hunks = 0;
  bool is_in_header = false;
  for (const std::string_view line : split(patch, '\n')) {
    const auto rest = [&](std::size_t skipped) { return std::string(trimmed(line.substr(skipped))); };
    if (line.starts_with("diff --git ")) {
      is_in_header = true;
    } else if (line.starts_with("@@ ")) {
      is_in_header = false;
      const auto words = split(line, ' ');
      const auto [first, removed] = range_in(words.at(1));
      const auto [new_first, added] = range_in(words.at(2));
      files_[before.path].hunks.push_back({first, removed, added});
      before.line = first;
      after.line = new_first;
      ++hunks;
    } else if (is_in_header) {
      if (line.starts_with("--- ")) before.path = rest(4);
      if (line.starts_with("rename from ")) before.path = rest(12);
      if (line.starts_with("+++ ")) files_[before.path].new_path = after.path = rest(4);
      if (line.starts_with("rename to ")) files_[before.path].new_path = after.path = rest(10);
    } else if (line.starts_with('-') || line.starts_with('+')) {
      SourceLine& place = line[0] == '-' ? before : after;
      if (starts_loop(rest(1))) (line[0] == '-' ? removed_ : added_).push_back({place, rest(1), hunks});
      ++place.line;
    }
  }
}

/// A loop whose own line is in the patch was moved elsewhere as it is, or edited where it stood.
std::optional<SourceLine> DiffLineMap::rewritten(const SourceLine& loop) const {
  const auto old = std::ranges::find(removed_, loop, &Statement::place);
  if (old == removed_.end()) return std::nullopt;
  if (std::ranges::count(removed_, old->text, &Statement::text) == 1 &&
      std::ranges::count(added_, old->text, &Statement::text) == 1)
    return std::ranges::find(added_, old->text, &Statement::text)->place;
  const auto were = std::ranges::equal_range(removed_, old->hunk, {}, &Statement::hunk);
  const auto are = std::ranges::equal_range(added_, old->hunk, {}, &Statement::hunk);
  if (were.size() != are.size()) return std::nullopt;
  return are[old - were.begin()].place;
}

std::optional<SourceLine> DiffLineMap::follow(const SourceLine& loop) const {
  const auto file = files_.find(loop.path);
  if (file == files_.end()) return loop;
  SourceLine moved{file->second.new_path, loop.line};
  for (const Hunk& hunk : file->second.hunks) {
    if (loop.line < hunk.first) break;
    if (loop.line < hunk.first + hunk.removed) return rewritten(loop);
    moved.line += hunk.added - hunk.removed;
  }
  return moved;
}

}  // namespace membisect
