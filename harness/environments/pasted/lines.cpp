#include "harness/environments/pasted/lines.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "model/text.hpp"
#include "model/version.hpp"

namespace membisect {
namespace {

// No line of a listing is longer, and the readers need not be fast on one that is.
constexpr std::size_t longest_line = 2000;

std::string without_markup(std::string_view line) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> replacements{{{"\xC2\xA0", " "},
                                                                                       {"\xEF\xBB\xBF", ""},
                                                                                       {"\t", "  "},
                                                                                       {"**", ""},
                                                                                       {"`", ""},
                                                                                       {"<pre>", ""},
                                                                                       {"</pre>", ""}}};
  std::string plain;
  while (!line.empty()) {
    const auto* const found =
        std::ranges::find_if(replacements, [&](const auto& entry) { return line.starts_with(entry.first); });
    std::size_t length = 1;
    if (found != replacements.end()) {
      plain += found->second;
      length = found->first.size();
    } else if (line.starts_with("\x1b[")) {
      length = std::min(line.find_first_not_of("0123456789;", 2), line.size() - 1) + 1;
    } else {
      plain += line[0];
    }
    line.remove_prefix(length);
  }
  return plain;
}

/// The length of a quotation's sign, or of one part of a logger's prefix, at the start of the line.
std::size_t prefix_part(std::string_view line) {
  if (line.starts_with('>')) return 1;
  if (line.starts_with("- INFO -") || line.starts_with("| INFO |"))
    return std::string_view("- INFO -").size();
  if (line.starts_with("[pip") || line.starts_with("[conda]")) return 0;
  if (line.starts_with('[') || (line.starts_with('(') && contains(line.substr(0, 60), "pid="))) {
    const std::size_t end = line.find(line[0] == '[' ? ']' : ')');
    return end == std::string_view::npos ? 0 : end + (line.substr(end + 1).starts_with(':') ? 2 : 1);
  }
  const std::string_view word = line.substr(0, line.find(' '));
  for (const std::string_view level : {"DEBUG", "INFO", "WARNING", "ERROR"}) {
    if (word == level) return word.size();
    // Python's default, LEVEL:NAME:MESSAGE.
    if (word.starts_with(level) && word[level.size()] == ':')
      return std::min(word.find(':', level.size() + 1), word.size() - 1) + 1;
  }
  const bool is_time = begins_with_digit(word) && word.find_first_of(":-/") != std::string_view::npos &&
                       word.find_first_not_of("0123456789:-/.,TZ+") == std::string_view::npos;
  return is_time ? word.size() : 0;
}

/// An issue's template keeps its examples in these, and GitHub does not show them. Lines keep their numbers.
std::string without_html_comments(std::string text) {
  for (std::size_t at = text.find("<!--"); at != std::string::npos; at = text.find("<!--", at)) {
    const std::size_t end = text.find("-->", at);
    if (end == std::string::npos) break;
    for (; at < end + 3; ++at) text[at] = text[at] == '\n' ? '\n' : ' ';
  }
  return text;
}

}  // namespace

std::vector<Passage> passages_in(std::string_view text, const std::string& file) {
  std::vector<Passage> passages(1);
  int number = 0;
  bool follows_gap = false;
  const std::string visible = without_html_comments(std::string(text));
  for (const std::string_view raw : split(visible, '\n')) {
    ++number;
    if (raw.size() > longest_line) continue;
    const std::string plain = without_markup(raw);
    std::string_view line = trimmed(plain);
    while (const std::size_t length = prefix_part(line)) line = trimmed(line.substr(length));
    // A fence may also stand at either end of a line with text.
    const std::size_t fence = std::min(raw.find("```"), raw.find("~~~"));
    const bool closes = fence != std::string_view::npos && fence > raw.find_first_not_of("> \t");
    if (fence != std::string_view::npos && !closes) {
      passages.emplace_back();
      if (is_spelt_with(line, "~-")) continue;  // the name of a language
    }
    if (!line.empty()) {
      passages.back().push_back({std::string(line), file + ":" + std::to_string(number),
                                 static_cast<std::size_t>(line.data() - plain.data()), follows_gap});
    }
    follows_gap = line.empty();
    if (closes) passages.emplace_back();
  }
  std::erase_if(passages, [](const Passage& passage) { return passage.empty(); });
  return passages;
}

bool is_spelt_with(std::string_view text, std::string_view signs) {
  return std::ranges::all_of(text, [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           signs.find(letter) != std::string_view::npos;
  });
}

bool begins_with_digit(std::string_view text) { return !text.empty() && text[0] >= '0' && text[0] <= '9'; }

std::string_view first_release_in(std::string_view text) {
  for (std::string_view word : words_in(text)) {
    word.remove_prefix(std::min(word.find_first_not_of("(=v"), word.size()));
    word = word.substr(0, word.find_last_not_of("),.;") + 1);
    if (begins_with_digit(word) && contains(word, ".") && Version::parse(word)) return word;
  }
  return {};
}

bool is_package_name(std::string_view text) {
  return !text.empty() && is_spelt_with(text, "-_.") && is_spelt_with(text.substr(0, 1), "") &&
         is_spelt_with(text.substr(text.size() - 1), "");
}

}  // namespace membisect
