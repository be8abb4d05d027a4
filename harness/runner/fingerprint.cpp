#include "harness/runner/fingerprint.hpp"

#include <fmt/format.h>
#include <algorithm>

#include "harness/environments/builder.hpp"
#include "harness/libtorch/companion.hpp"
#include "harness/runner/incidental_variables.hpp"
#include "harness/system/digest.hpp"
#include "harness/system/installation.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

std::string probe_digest() {
  std::set<std::string> parts;
  for (const auto& entry : fs::recursive_directory_iterator(support_file("agent").parent_path())) {
    const fs::path extension = entry.path().extension();
    if (extension == ".so" || extension == ".py") parts.insert(digest(read_file(entry.path()).value_or("")));
  }
  return fmt::format("{}", fmt::join(parts, " "));
}

}  // namespace

std::string question_of(const Workload& workload, const Lock& lock, const Limits& limits,
                        const std::string& place) {
  static const std::string instrument = probe_digest();
  std::vector<std::string> parts{
      instrument,
      software_digest(lock),
      workload.folder,
      shell_quoted(workload.command),
      fmt::format("{} {} {} {}", limits.steps.value_or(0), limits.steps ? limits.step_loop : "",
                  limits.duration.value_or(0), limits.until_settled),
      limits.step_file,
      std::to_string(limits.memory.value_or(0)),
      limits.diagnosis,
      !lock.is_virtual        ? "real"
      : limits.trusts_guesses ? "virtual, one guess"
                              : "virtual",
      workload.needs_network ? "online" : "",
      companion_of(workload).empty() ? "" : companion_of(workload) + companion_digest(),
      place};
  if (const Script& script = limits.script; !script.command.empty()) {
    parts.push_back(fmt::format("{} {} {} {}", shell_quoted(script.command), script.needs_folder,
                                script.is_probed, script.source));
  }
  for (const fs::path& kept : workload.kept_writes) parts.push_back("keeps " + kept.string());
  for (const auto& [factor, value] : contents_of(lock)) parts.push_back(factor + value);
  for (const auto& [name, value] : inherited_environment()) {
    if (!is_incidental(name)) parts.push_back(fmt::format("{}={}", name, value));
  }
  return digest(join(parts, std::string(1, '\0')));
}

}  // namespace membisect
