#include "harness/environments/spec/requirements_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "harness/util/files.hpp"
#include "harness/util/text/text_file.hpp"
#include "model/errors.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

std::string without_comment_or_hashes(std::string_view line) {
  if (trimmed(line).starts_with('#')) return "";
  return std::string(
      trimmed(line.substr(0, std::min({line.find(" #"), line.find("\t#"), line.find("--hash")}))));
}

void add_line(std::vector<std::string>& requirements, std::string_view raw, const fs::path& folder,
              const std::string& place, int depth);

void add_file(std::vector<std::string>& requirements, const fs::path& file, const std::string& place,
              int depth) {
  if (depth > 16)
    throw UsageError(fmt::format("{}: {} includes itself; remove that line", place, file.string()));
  const auto text = read_text_file(file);
  if (!text)
    throw UsageError(
        fmt::format("{}: cannot read the requirements file {}; check the path", place, file.string()));
  std::string line;
  int number = 0;
  const std::string terminated = *text + "\n";
  for (const std::string_view part : split(terminated, '\n')) {
    ++number;
    line += part;
    if (line.ends_with('\\')) {
      line.pop_back();
    } else {
      add_line(requirements, std::exchange(line, ""), file.parent_path(),
               fmt::format("{}:{}", file.string(), number), depth + 1);
    }
  }
}

void add_line(std::vector<std::string>& requirements, std::string_view raw, const fs::path& folder,
              const std::string& place, int depth) {
  const std::string line = without_comment_or_hashes(raw);
  if (line.empty()) return;
  const std::size_t name_end = std::min(line.find_first_of(" \t=<>!~[;@("), line.size());
  const std::string head = line.substr(0, name_end);
  const std::string rest(trimmed(line.substr(name_end)));
  if (std::isalnum(static_cast<unsigned char>(line[0])) != 0 &&
      head.find_first_of("/:,") == std::string::npos &&
      (rest.empty() || rest.find_first_of("=<>!~[;@(") == 0)) {
    requirements.push_back(line);
    return;
  }
  static const std::map<std::string, std::string> index_options{{"-i", "--index-url"},
                                                                {"--index-url", "--index-url"},
                                                                {"--extra-index-url", "--extra-index-url"},
                                                                {"-f", "--find-links"},
                                                                {"--find-links", "--find-links"}};
  const std::string value = rest.starts_with('=') ? rest.substr(1) : rest;
  if (head == "-r" || head == "--requirement")
    return add_file(requirements, folder / expand_home(value), place, depth);
  const auto option = index_options.find(head);
  if (option == index_options.end() || value.empty()) {
    throw UsageError(
        fmt::format("{}: '{}' is not a requirement that membisect can use; write NAME, NAME==VERSION or "
                    "NAME @ URL, or start the line with # to leave it out",
                    place, line));
  }
  requirements.push_back(option->second + " " + (contains(value, "://") ? value : (folder / value).string()));
}

}  // namespace

void add_requirement(std::vector<std::string>& requirements, const std::string& line, const fs::path& folder,
                     const std::string& place) {
  add_line(requirements, line, folder, place, 0);
}

}  // namespace membisect
