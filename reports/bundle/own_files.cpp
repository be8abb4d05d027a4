#include "reports/bundle/own_files.hpp"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <array>

#include "model/text.hpp"
#include "reports/bundle/bundle.hpp"
#include "reports/json_parts.hpp"

namespace membisect {
namespace {

/// Empty when the text is no JSON object.
Json object_in(const std::string& text) {
  Json json = Json::parse(text, nullptr, false);
  return json.is_object() ? json : Json::object();
}

bool is_own_page(const std::string& content) {
  const bool is_of_result =
      content.starts_with("<!DOCTYPE html>\n") && contains(content, "--ink: #1d232a; --soft: #5c6672;");
  const bool is_of_matrix = content.starts_with("<!doctype html>\n") &&
                            contains(content, "<title>Memory matrix</title>\n<style>\n:root{color-scheme:");
  return (is_of_result || is_of_matrix) && content.ends_with("</html>\n");
}

bool is_own_summary(const std::string& content) {
  const auto lines = split(content, '\n');
  const auto is_own_line = [](std::string_view line) {
    return line.empty() || line.starts_with('|') || line.starts_with("### ") || line.starts_with("    ") ||
           line == "The other cells are in report.html.";
  };
  return content.starts_with("## Memory matrix: ") &&
         contains(content, "\n\n| Status | Workload | Environment |\n") &&
         std::all_of(lines.begin() + 1, lines.end(), is_own_line);
}

bool is_own_issue(const std::string& content) {
  return contains(content, "\nFound with membisect. To repeat the search:\n") &&
         content.ends_with("and the memory curves in `report.html`.\n");
}

bool is_own_pin_list(const std::string& content) {
  const auto lines = split(content, '\n');
  return (content.starts_with("# For Python ") || content.starts_with("# Install with: micromamba")) &&
         std::all_of(lines.begin() + 1, lines.end(), [](std::string_view line) {
           return line.empty() || line.starts_with("# torch is ") || contains(line, "=") ||
                  contains(line, " @ ");
         });
}

bool is_own_containerfile(const std::string& content) {
  const std::string last = last_lines(content, 1);
  return content.starts_with("# There is no recipe: ") ||
         (content.starts_with("# Written by membisect. ") &&
          (last.starts_with("CMD [") || last == "WORKDIR /work"));
}

bool is_result_of_bundle(const Json& result) {
  const std::string command = text_at(result, "command");
  return result.contains("schema") && (command == "bisect" || command == "reduce") &&
         text_at(result, "bundle") == "." && result.contains("sides") &&
         result.value("reproducer", Json()).is_object();
}

bool is_listed_in(const Json& result, const std::string& name) {
  const Json files = result["reproducer"].value("files", Json::array());
  return std::find(files.begin(), files.end(), name) != files.end();
}

std::optional<std::string> rest_of_member(archive* reader) {
  std::string content;
  std::array<char, 1 << 16> buffer{};
  la_ssize_t size = 0;
  while ((size = archive_read_data(reader, buffer.data(), buffer.size())) > 0)
    content.append(buffer.data(), static_cast<std::size_t>(size));
  return size == 0 ? std::optional(content) : std::nullopt;
}

}  // namespace

bool is_own_report(const std::string& name, const std::string& content) {
  if (name == "report.html") return is_own_page(content);
  if (name == "summary.md") return is_own_summary(content);
  if (name == "junit.xml")
    return content.starts_with(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"membisect matrix\"");
  if (name == "nights.json") return text_at(object_in(content), "format") == "membisect-nights";
  if (name == "report.json") {
    const Json report = object_in(content);
    return text_at(report, "command") == "matrix" && report.contains("schema") && report.contains("cells");
  }
  return name.starts_with("membisect-") && is_own_issue(content);
}

bool belongs_to_bundle(const std::string& name, const std::string& content, const std::string& result) {
  const Json json = object_in(result);
  if (!is_result_of_bundle(json)) return false;
  if (name == "result.json") return content == dumped(json);
  if (name == "repro.py") return content == text_at(json["reproducer"], "source") && !content.empty();
  if (name == "ISSUE.md") return is_own_issue(content);
  if (name == "report.html") return is_own_page(content);
  if (name == "repro.cpp" || name == "CMakeLists.txt") {
    return is_listed_in(json, name) && (content.starts_with("// The operators of repro.py, on LibTorch") ||
                                        content.starts_with("# Builds against the torch of a Python"));
  }
  if (name.starts_with("Containerfile")) return is_own_containerfile(content);
  return (name.starts_with("requirements-") || name.starts_with("conda-")) && is_own_pin_list(content);
}

std::optional<StringMap> bundle_in_zip(const std::filesystem::path& zip) {
  constexpr std::string_view top = "membisect-bundle/";
  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  archive_read_support_format_zip(reader.get());
  if (archive_read_open_filename(reader.get(), zip.c_str(), 1 << 16) != ARCHIVE_OK) return std::nullopt;
  StringMap files;
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
    const char* path = status < ARCHIVE_WARN ? nullptr : archive_entry_pathname(entry);
    if (path == nullptr || !std::string_view(path).starts_with(top)) return std::nullopt;
    const std::string name = path + top.size();
    auto content = rest_of_member(reader.get());
    if (!content) return std::nullopt;
    files[name] = std::move(*content);
  }
  const std::string result = value_in(files, "result.json");
  const Json json = object_in(result);
  const bool is_bundle =
      is_result_of_bundle(json) && std::ranges::all_of(files, [&](const auto& file) {
        return is_listed_in(json, file.first) ||
               (file.first == "repro.py" ? belongs_to_bundle(file.first, file.second, result)
                                         : is_bundle_file(file.first));
      });
  return is_bundle ? std::optional(files) : std::nullopt;
}

}  // namespace membisect
