#include "bisect/driver/changed_code.hpp"

#include <fmt/format.h>

#include "harness/util/installation.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

constexpr int lines_around = 7;

/// Only of a published package, since a bundle is made to be posted.
std::optional<fs::path> file_in(const Installed& installed, const std::string& file) {
  const std::string module = file.substr(0, file.find_first_of("/."));
  for (const auto& [factor, distribution] : installed.distributions) {
    fs::path path = distribution.metadata.parent_path() / file;
    if (distribution.modules.contains(module) && distribution.url.empty() && fs::is_regular_file(path))
      return path;
  }
  return std::nullopt;
}

}  // namespace

std::string patch_around(std::string_view patch, std::int64_t line) {
  constexpr int most_removed = 10;
  std::string shown;
  bool has_change = false;
  std::optional<std::int64_t> next;  // the number of the new file's next line
  int removed = 0;
  for (const std::string_view text : split(patch, '\n')) {
    if (text.starts_with("@@ ")) {
      next = std::stoll(std::string(text.substr(text.find('+') + 1)));
      continue;
    }
    if (!next || text.empty() || text[0] == '\\') continue;
    const bool is_removed = text[0] == '-';
    if (std::abs(*next - line) <= lines_around && (!is_removed || ++removed <= most_removed)) {
      shown += std::string(text) + "\n";
      has_change = has_change || text[0] != ' ';
    }
    *next += is_removed ? 0 : 1;
  }
  return has_change ? shown : "";
}

std::string changed_code_of(const std::vector<Cause>& causes, const ResolvedEnv& good, const ResolvedEnv& bad,
                            EnvironmentSource& source) {
  constexpr std::size_t most_causes = 3;
  const auto git = find_in_path("git", environment_variable("PATH"));
  if (!git || std::ranges::all_of(causes, [](const Cause& cause) { return cause.blocks.file.empty(); }))
    return "";
  const Installed before = source.inspect(good, "the good side").value_or(Installed{});
  const Installed after = source.inspect(bad, "the bad side").value_or(Installed{});
  for (const Cause& cause : std::span(causes).first(std::min(most_causes, causes.size()))) {
    const Blocks& blocks = cause.blocks;
    const auto old_file = file_in(before, blocks.file);
    const auto new_file = file_in(after, blocks.file);
    if (!new_file) continue;
    const Output output = run_captured(
        {{*git, "diff", "--no-index", "--no-color", "--no-ext-diff", "--patience", "--ignore-all-space",
          fmt::format("--unified={}", 2 * lines_around), "--", old_file.value_or("/dev/null"), *new_file}});
    if (const std::string lines = patch_around(output.out, blocks.line); !lines.empty())
      return fmt::format("@@ {} in {} @@\n{}", blocks.library_site(), blocks.function, lines);
  }
  return "";
}

}  // namespace membisect
