#include "bisect/search/commit_order.hpp"

#include <algorithm>

#include "model/text.hpp"

namespace membisect {
namespace {

bool ends_with_path(std::string_view path, const std::string& end) {
  return !end.empty() && (path == end || path.ends_with("/" + end));
}

bool may_be_loaded(std::string_view path, const std::set<std::string>& loaded) {
  const auto has_ending = [&](const char* ending) { return path.ends_with(ending); };
  if (std::ranges::any_of(std::array{".md", ".mdx", ".rst", ".ipynb", ".png", ".jpg", ".svg"}, has_ending) ||
      path.starts_with(".") || path.starts_with("docs/"))
    return false;
  // What is compiled, or read as data, leaves no trace among the modules.
  return !path.ends_with(".py") || loaded.empty() ||
         std::ranges::any_of(loaded, [&](const std::string& file) { return ends_with_path(path, file); });
}

std::vector<std::string> telling_texts_of(const Finding& finding) {
  constexpr std::size_t shortest = 6;  // or it is everywhere
  std::vector<std::string> texts{std::string(finding.held_by ? finding.held_by->attribute() : "")};
  for (const Cause& cause : finding.causes) {
    if (10 * cause.blocks.bytes >= finding.bytes) texts.push_back(cause.blocks.code);
  }
  std::erase_if(texts, [](const std::string& text) { return text.size() < shortest; });
  return texts;
}

}  // namespace

Suspicion suspicion_of(std::string_view patch, const Finding& finding, const std::set<std::string>& loaded) {
  const std::vector<std::string> texts = telling_texts_of(finding);
  Suspicion most = Suspicion::none;
  std::string_view path;
  bool is_loaded = false;
  for (const std::string_view line : split(patch, '\n')) {
    if (line.starts_with("diff --git ")) {
      path = line.substr(line.rfind(' ') + 1);
      is_loaded = may_be_loaded(path, loaded);
      if (is_loaded) most = std::max(most, Suspicion::loaded);
    } else if (is_loaded && line.starts_with("@@ ")) {
      const auto is_in = [&](const Cause& cause) {
        return ends_with_path(path, cause.blocks.file) &&
               contains(line, "def " + cause.blocks.function + "(");
      };
      if (std::ranges::any_of(finding.causes, is_in)) most = std::max(most, Suspicion::function);
    } else if (is_loaded &&
               std::ranges::any_of(texts, [&](const std::string& text) { return contains(line, text); })) {
      return Suspicion::line;
    }
  }
  return most;
}

std::optional<std::size_t> next_commit(std::span<const Suspicion> steps, std::size_t good, std::size_t bad,
                                       bool follows_hints) {
  const Suspicion most = *std::ranges::max_element(steps.subspan(good + 1, bad - good));
  if (most == Suspicion::none) return std::nullopt;
  std::vector<std::size_t> suspects;
  for (std::size_t at = good + 1; at <= bad; ++at) {
    if (steps[at] >= (follows_hints ? most : Suspicion::loaded)) suspects.push_back(at);
  }
  // Once a suspect is known to be bad, the commit before it decides.
  return std::min(suspects[(suspects.size() - 1) / 2], bad - 1);
}

}  // namespace membisect
