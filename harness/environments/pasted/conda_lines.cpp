#include <algorithm>

#include "harness/environments/pasted/readers.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// NAME, NAME=VERSION, NAME=VERSION=BUILD or NAME>=VERSION, perhaps behind CHANNEL::.
std::optional<Mention> parse_match_spec(std::string_view text) {
  if (contains(text, "::")) text.remove_prefix(text.find("::") + 2);
  const std::size_t sign = std::min(text.find_first_of("=<>!~ "), text.size());
  const std::string name(text.substr(0, sign));
  std::string rest(trimmed(text.substr(sign)));
  if (begins_with_digit(rest)) rest.insert(0, "=");
  if (!rest.starts_with('=')) {
    auto range = parse_requirement(text);
    if (!range || !range->package.url.empty()) return std::nullopt;
    range->package.from_conda = true;
    range->priority = SourcePriority::conda;
    return range;
  }
  const bool is_exact = rest.starts_with("==");
  std::ranges::replace(rest, '=', ' ');
  std::vector<std::string_view> words = words_in(rest);
  if (words.empty() || words.size() > 2) return std::nullopt;
  const bool has_star = words[0].ends_with('*');
  words[0] = words[0].substr(0, words[0].find_last_not_of(".*") + 1);
  const bool is_series =
      has_star || (!is_exact && words.size() == 1 && std::ranges::count(words[0], '.') < 2);
  words.insert(words.begin(), name);
  auto mention = parse_conda_row(words);
  if (mention && is_series) mention->package.requirements[0] += ".*";
  return mention;
}

class CondaReader {
 public:
  explicit CondaReader(ReportBuilder& builder) : builder_(builder) {}

  bool take(const PastedLine& line) {
    const std::string_view text = trimmed(std::string_view(line.text).substr(0, line.text.find(" #")));
    if (text.starts_with('#')) return false;
    const bool is_item = text.starts_with("- ");
    if (!is_item) {
      part_ = text == "dependencies:" ? Part::dependencies
              : text == "channels:"   ? Part::channels
                                      : Part::other;
      pip_indent_.reset();
      if (part_ != Part::other) return true;
    }
    std::string_view item = is_item ? trimmed(text.substr(2)) : text;
    if (item.size() > 2 && item.front() == item.back() && contains("'\"", item.substr(0, 1)))
      item = item.substr(1, item.size() - 2);
    if (part_ == Part::channels) return true;
    if (part_ == Part::other) {
      // Without the heading, only NAME=VERSION=BUILD is unmistakable.
      if (contains(item, "==") || contains(item, " ") || std::ranges::count(item, '=') != 2 ||
          !add(parse_match_spec(item), line))
        return false;
      builder_.saw_list(is_item ? "conda env export" : "conda list", Extent::all);
      if (is_item) part_ = Part::dependencies;
      return true;
    }
    builder_.saw_list("conda env export", Extent::all);
    if (item == "pip:") {
      pip_indent_ = line.indent;
    } else if (!take_dependency(item, line)) {
      builder_.remark_on_unread(line);
    }
    return true;
  }

 private:
  enum class Part : std::uint8_t { other, channels, dependencies };

  bool add(const std::optional<Mention>& mention, const PastedLine& line) {
    if (mention) builder_.mention(*mention, line);
    return mention.has_value();
  }

  bool take_dependency(std::string_view item, const PastedLine& line) {
    if (!pip_indent_ || (line.indent <= *pip_indent_ && !contains(item, "==")))
      return add(parse_match_spec(item), line);
    if (const auto option = parse_index_option(item)) {
      builder_.add_index_option(*option);
      return true;
    }
    auto mention = parse_requirement(item);
    if (mention) mention->priority = SourcePriority::pip_by_conda;
    return add(mention, line);
  }

  ReportBuilder& builder_;
  Part part_ = Part::other;
  std::optional<std::size_t> pip_indent_;
};

}  // namespace

std::optional<Mention> parse_conda_row(const std::vector<std::string_view>& words) {
  if (words.size() < 2 || words.size() > 4 || !begins_with_digit(words[1]) ||
      !is_spelt_with(words[1], "._+!"))
    return std::nullopt;
  const std::string_view name = words[0];
  const std::string build(words.size() > 2 ? words[2] : "");
  const bool is_internal = name.starts_with('_') && is_package_name(name.substr(1));
  if ((!is_package_name(name) && !is_internal) || !is_spelt_with(build, "._+*<>")) return std::nullopt;
  const bool by_pip = build == "pypi_0" || build == "<pip>" || build == "dev_0";
  Mention mention{std::string(name), release_of(name, words[1]),
                  by_pip ? SourcePriority::pip_by_conda : SourcePriority::conda, build};
  mention.package.from_conda = !by_pip;
  if (build == "dev_0") mention.package.url = "a folder";
  return mention;
}

void take_conda_lines(Passage& passage, ReportBuilder& builder) {
  CondaReader reader(builder);
  take_lines(passage, [&](const PastedLine& line) { return reader.take(line); });
}

}  // namespace membisect
