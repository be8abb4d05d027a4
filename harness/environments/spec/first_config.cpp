#include "harness/environments/spec/first_config.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <sstream>

#include "harness/environments/spec/requirements_file.hpp"
#include "harness/util/files.hpp"
#include "model/errors.hpp"

namespace membisect {
namespace {

constexpr const char* config_template =
    R"(# membisect run current              does memory grow in the Python on PATH?
# membisect --good old --bad new     which change between two environments brings the growth?

[workload.main]
command = {}
{}
# data = ["/datasets/scans"]         # when these change, stored trials are not reused

# An ENV needs no entry here: it can be a venv, a file from pip freeze, or torch==2.5.1,numpy==2.2.6.
#
# [env.old]
# python = "3.12"
# gpu = "a100"
# pip = {{ torch = "2.5.1" }}
#
# [env.new]
# python = "3.12"
# gpu = "a100"
# pip = {{ torch = "2.9.0" }}
)";

std::string requirements_line(const fs::path& folder) {
  constexpr const char* none = R"(# requirements = ["tqdm"]            # added to every environment)";
  if (!fs::exists(folder / "requirements.txt")) return none;
  try {
    std::vector<std::string> requirements;
    add_requirement(requirements, "-r requirements.txt", folder, "");
    return R"(requirements = "requirements.txt"    # added to every environment)";
  } catch (const UsageError&) {
    return fmt::format("# requirements.txt has lines that membisect cannot use, such as -e.\n{}", none);
  }
}

}  // namespace

std::string first_config_for(const fs::path& folder, std::vector<std::string> command) {
  for (const char* script : {"train.py", "main.py", "run.py"}) {
    if (command.empty() && fs::exists(folder / script)) command = {"python", script};
  }
  if (command.empty())
    throw UsageError(
        "there is no train.py, main.py or run.py here; give the command, as in: membisect init -- python "
        "job.py");
  toml::array words;
  words.insert(words.end(), command.begin(), command.end());
  std::ostringstream list;
  list << toml::toml_formatter(words, toml::format_flags::allow_unicode_strings);
  return fmt::format(config_template, list.str(), requirements_line(folder));
}

}  // namespace membisect
