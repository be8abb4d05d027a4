#include "harness/environments/install/pip_settings.hpp"

#include <algorithm>
#include <sstream>

#include "harness/util/files.hpp"
#include "harness/util/installation.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

std::vector<std::string> words_of(const std::string& text) {
  std::vector<std::string> words;
  std::istringstream stream(text);
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

void apply_setting(Indexes& indexes, const std::string& name, const std::string& value) {
  if (trimmed(value).empty()) return;
  if (name == "index-url") indexes.main = trimmed(value);
  if (name == "extra-index-url") indexes.extra = words_of(value);
  if (name == "find-links") indexes.find_links = words_of(value);
}

}  // namespace

void apply_index_options(Indexes& indexes, const std::vector<std::string>& lines) {
  for (const std::string& line : lines) {
    const std::string value(trimmed(line.substr(line.find(' ') + 1)));
    if (line.starts_with("--index-url ")) indexes.main = value;
    if (line.starts_with("--extra-index-url ")) indexes.extra.push_back(value);
    if (line.starts_with("--find-links ")) indexes.find_links.push_back(value);
  }
}

void apply_pip_conf(Indexes& indexes, std::string_view text) {
  bool in_section = false;
  std::string name;
  std::string value;
  for (const std::string_view raw : split(text, '\n')) {
    const std::string_view line = trimmed(raw);
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    const std::size_t sign = line.find_first_of("=:");
    if (line.starts_with('[')) {
      in_section = line == "[global]" || line == "[install]";
      name.clear();
    } else if (sign == std::string_view::npos || line.substr(sign).starts_with("://")) {
      value += " " + std::string(line);
    } else {
      name = lowercase(trimmed(line.substr(0, sign)));
      std::ranges::replace(name, '_', '-');
      value = line.substr(sign + 1);
    }
    if (in_section) apply_setting(indexes, name, value);
  }
}

Indexes pip_indexes() {
  const std::string chosen = environment_variable("PIP_CONFIG_FILE");
  const std::string config_home = environment_variable("XDG_CONFIG_HOME");
  const std::vector<fs::path> files{
      "/etc/xdg/pip/pip.conf", "/etc/pip.conf", expand_home("~/.pip/pip.conf"),
      (config_home.empty() ? expand_home("~/.config") : fs::path(config_home)) / "pip/pip.conf", chosen};
  Indexes indexes;
  for (const fs::path& file : files) {
    if (chosen != "/dev/null") apply_pip_conf(indexes, try_read_file(file).value_or(""));
  }
  apply_setting(indexes, "index-url", environment_variable("PIP_INDEX_URL"));
  apply_setting(indexes, "extra-index-url", environment_variable("PIP_EXTRA_INDEX_URL"));
  apply_setting(indexes, "find-links", environment_variable("PIP_FIND_LINKS"));
  // pip passes over a folder that is not there, where uv would stop.
  std::erase_if(indexes.find_links,
                [](const std::string& place) { return !contains(place, "://") && !fs::exists(place); });
  return indexes;
}

}  // namespace membisect
