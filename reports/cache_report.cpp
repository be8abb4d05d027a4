#include "reports/cache_report.hpp"

#include <fmt/format.h>

#include "model/text.hpp"
#include "reports/json_parts.hpp"
#include "reports/json_report.hpp"
#include "reports/text_report.hpp"

namespace membisect {
namespace {

Json json_of_entries(const std::vector<CacheEntry>& entries) {
  Json list = Json::array();
  for (const CacheEntry& entry : entries) {
    list.push_back({{"path", entry.folder.string()},
                    {"kind", entry.kind},
                    {"contents", or_null(entry.contents)},
                    {"bytes", entry.bytes},
                    {"own_bytes", entry.own_bytes},
                    {"idle_seconds", static_cast<std::int64_t>(entry.idle)},
                    {"in_use", entry.is_in_use}});
  }
  return list;
}

std::string last_use_of(const CacheEntry& entry) {
  const auto minutes = static_cast<long long>(entry.idle) / 60;
  if (entry.is_in_use) return "in use";
  if (minutes < 120) return fmt::format("{} min ago", minutes);
  return (minutes < 48 * 60 ? counted(minutes / 60, "hour") : counted(minutes / 60 / 24, "day")) + " ago";
}

std::string table_of_entries(const std::vector<CacheEntry>& entries) {
  constexpr const char* row = "{:<9} {:>10} {:>10}  {:<13} {}\n";
  std::string text = entries.empty() ? "" : fmt::format(row, "KIND", "SIZE", "OWN", "USED", "CONTENTS");
  for (const CacheEntry& entry : entries) {
    text += fmt::format(
        row, entry.kind, format_size(entry.bytes), format_size(entry.own_bytes), last_use_of(entry),
        printable(entry.contents.empty() ? entry.folder.filename().string() : entry.contents));
  }
  return text;
}

}  // namespace

std::string document_of(const CacheContents& contents) {
  return dumped({{"schema", json_schema},
                 {"command", "env list"},
                 {"cache", contents.folder.string()},
                 {"bytes", contents.bytes},
                 {"limit_bytes", or_null(contents.limit)},
                 {"free_bytes", contents.free},
                 {"entries", json_of_entries(contents.entries)}});
}

std::string text_of_cache(const CacheContents& contents) {
  return table_of_entries(contents.entries) +
         fmt::format("{} in {}, with {}; the disk has {} free.\n", format_size(contents.bytes),
                     printable(contents.folder.string()),
                     contents.limit ? "a limit of " + format_size(*contents.limit) : "no limit",
                     format_size(contents.free));
}

std::string document_of(const Pruning& pruning) {
  return dumped({{"schema", json_schema},
                 {"command", "env prune"},
                 {"dry_run", pruning.is_dry_run},
                 {"freed_bytes", pruning.freed},
                 {"left_in_downloads_bytes", pruning.left_in_downloads},
                 {"removed", json_of_entries(pruning.removed)},
                 {"in_use", json_of_entries(pruning.in_use)}});
}

std::string text_of_pruning(const Pruning& pruning) {
  std::string text = table_of_entries(pruning.removed) +
                     fmt::format("{} {} and {}.\n", pruning.is_dry_run ? "Would remove" : "Removed",
                                 counted(std::ssize(pruning.removed), "folder"),
                                 (pruning.is_dry_run ? "free " : "freed ") + format_size(pruning.freed));
  if (!pruning.in_use.empty())
    text += fmt::format("Kept {} in use.\n", counted(std::ssize(pruning.in_use), "folder"));
  if (pruning.left_in_downloads > 0) {
    text += fmt::format(
        "Another {} is shared with the downloads of uv and micromamba; --downloads clears those.\n",
        format_size(pruning.left_in_downloads));
  }
  return text;
}

}  // namespace membisect
