#include <algorithm>

#include "harness/environments/pasted/readers.hpp"
#include "model/text.hpp"
#include "model/version.hpp"

namespace membisect {
namespace {

enum class Table : std::uint8_t { unknown, pip, outdated, conda };

/// With the bars of a table in Markdown as gaps.
std::string columns_of(const PastedLine& line) {
  std::string text = line.text;
  std::ranges::replace(text, '|', ' ');
  return text;
}

Table table_under(const PastedLine& line) {
  std::string text = lowercase(columns_of(line));
  std::erase(text, ' ');
  if (text.starts_with("packageversion") && !text.starts_with("packageversions"))
    return contains(text, "latest") ? Table::outdated : Table::pip;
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
  const std::string_view version =
      words[1].substr(table != Table::unknown && words[1].starts_with('v') ? 1 : 0);
  if (!is_package_name(words[0]) || !begins_with_digit(version) || !Version::parse(version))
    return std::nullopt;
  Mention mention{std::string(words[0]), release_of(words[0], version)};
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

bool is_in_columns(const PastedLine& line) { return contains(line.text, "  ") || line.text.starts_with('|'); }

/// Under a header, a row in columns belongs to the table even when it is not understood.
bool continues_table(const PastedLine& line, const PastedLine& before, Table table) {
  if (table_under(line) != Table::unknown) return false;
  const bool is_apart = line.follows_gap && !before.follows_gap;
  if (parse_table_row(line, table)) return !is_apart || is_in_columns(line);
  return table != Table::unknown && !is_apart && is_in_columns(line);
}

void report_row(const PastedLine& line, Table table, ReportBuilder& builder) {
  const auto row = parse_table_row(line, table);
  if (!row) return is_rule(line) ? void() : builder.remark_on_unread(line);
  // Rows without their header are most often what grep left.
  builder.saw_list(row->priority == SourcePriority::direct ? "pip list" : "conda list",
                   table == Table::unknown ? Extent::some : Extent::all);
  builder.mention(*row, line);
  if (table != Table::pip) return;
  // A second version, in a column or a note, may be the one that is meant.
  const std::string text = columns_of(line);
  const auto words = words_in(text);
  const std::string rest = join({words.begin() + 2, words.end()}, " ");
  if (const std::string_view other = first_release_in(rest); !other.empty())
    builder.mention({row->name, release_of(row->name, other)}, line);
}

}  // namespace

void take_package_tables(Passage& passage, ReportBuilder& builder) {
  Passage left;
  for (std::size_t at = 0; at < passage.size();) {
    const Table table = table_under(passage[at]);
    std::size_t first = at + (table == Table::unknown ? 0 : 1);
    while (table != Table::unknown && first < passage.size() && is_rule(passage[first])) ++first;
    std::vector<Mention> rows;
    bool is_aligned = false;
    std::size_t end = first;
    for (; end < passage.size(); ++end) {
      const PastedLine& line = passage[end];
      if (!continues_table(line, end == first ? line : passage[end - 1], table)) break;
      if (const auto row = parse_table_row(line, table)) rows.push_back(*row);
      is_aligned = is_aligned || contains(line.text, "  ");
    }
    if (table == Table::unknown && !look_like_packages(rows, is_aligned)) {
      end = std::max(end, at + 1);
      while (at < end) left.push_back(passage[at++]);
      continue;
    }
    for (at = first; at < end; ++at) report_row(passage[at], table, builder);
  }
  passage = std::move(left);
}

}  // namespace membisect
