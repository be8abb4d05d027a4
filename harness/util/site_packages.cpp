#include "harness/util/site_packages.hpp"

#include "model/text.hpp"

namespace membisect {

Expected<fs::path> find_site_packages(const fs::path& python, const EnvVars& variables) {
  constexpr const char* script =
#include "find_site_packages.py.inc"
      ;
  Command command{{python, "-c", script}};
  for (const auto& [name, value] : variables) command.environment[name] = value;
  const Output output = run_captured(command, 60);
  if (output.status.succeeded()) return fs::path(last_lines(output.out, 1));
  return failed(python.string() + " does not run: " + last_lines(output.errors, 1));
}

}  // namespace membisect
