#include <algorithm>

#include "harness/pasted/readers.hpp"
#include "model/text.hpp"
#include "model/version.hpp"

namespace membisect {
namespace {

enum class Table : std::uint8_t { unknown, pip, conda };

/// With the bars of a table in Markdown as gaps.
std::string columns_of(const PastedLine& line) {
  std::string text = line.text;
  std::ranges::replace(text, '|', ' ');
  return text;
}

Table table_under(const PastedLine& line) {
  std::string text = lowercase(columns_of(line));
  std::erase(text, ' ');
  if (text.starts_with("packageversion") && !text.starts_with("packageversions")) return Table::pip;
  return contains(text, "nameversionbuild") ? Table::conda : Table::unknown;
}

bool is_rule(const PastedLine& line) {
  return line.text.find_first_not_of("-|: \xE2\x94\x80") == std::string::npos;
}

std::optional<Mention> parse_table_row(const PastedLine& line, Table table) {
  const std::string text = columns_of(line);
  const auto words = words_in(text);
  if (words.size() < 2) return std::nullopt;
  const bool has_folder = words.size() > 2 && (words[2].starts_with('/') || contains(words[2], ":\\"));
  const bool has_build = words.size() > 2 && !has_folder;
  if (table == Table::conda || (table == Table::unknown && has_build))
    return has_build ? parse_conda_row(words) : std::nullopt;
  if (!is_package_name(words[0]) || !begins_with_digit(words[1]) || !Version::parse(words[1]) ||
      (has_build && !begins_with_digit(words[2])))
    return std::nullopt;
  Mention mention{std::string(words[0]), release_of(words[0], words[1])};
  // With --verbose, every package has a folder.
  if (has_folder && !contains(text, "-packages")) mention.package.url = words[2];
  return mention;
}

/// Without a header: whether these are aligned or many, and have releases, unlike a log's figures or a title.
bool look_like_packages(const std::vector<Mention>& rows, bool is_aligned) {
  return (is_aligned || rows.size() > 3) && std::ranges::any_of(rows, [](const Mention& row) {
           const bool has_odd_build =
               row.package.from_conda && row.build.find_first_of("_0123456789") == std::string::npos;
           return !has_odd_build && std::ranges::count(row.package.version, '.') >= 2;
         });
}

}  // namespace

void take_package_tables(Passage& passage, Testimony& testimony) {
  Passage left;
  for (std::size_t at = 0; at < passage.size();) {
    const Table table = table_under(passage[at]);
    std::size_t first = at + (table == Table::unknown ? 0 : 1);
    while (table != Table::unknown && first < passage.size() && is_rule(passage[first])) ++first;
    std::vector<Mention> rows;
    bool is_aligned = false;
    for (std::size_t next = first; next < passage.size(); ++next) {
      const auto row = parse_table_row(passage[next], table);
      if (!row) break;
      rows.push_back(*row);
      is_aligned = is_aligned || contains(passage[next].text, "  ");
    }
    const std::size_t end = std::max(first + rows.size(), at + 1);
    if (table == Table::unknown && !look_like_packages(rows, is_aligned)) {
      while (at < end) left.push_back(passage[at++]);
      continue;
    }
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const std::string format = rows[row].standing == Standing::direct ? "pip list" : "conda list";
      // Rows without their header are most often what grep left.
      testimony.saw_list(format, table == Table::unknown ? Extent::some : Extent::all);
      testimony.mention(rows[row], passage[first + row]);
    }
    at = end;
  }
  passage = std::move(left);
}

}  // namespace membisect
