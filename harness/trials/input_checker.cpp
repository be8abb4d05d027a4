#include "harness/trials/input_checker.hpp"

namespace membisect {

bool InputChecker::are_unchanged(const StringMap& stamps, const fs::path& folder, const Runner& runner) {
  StringMap here;
  Job check{.task = Task::check_inputs, .label = "the check of a stored trial"};
  for (const auto& stamp : stamps)
    (runner.shares_files() || fs::path(stamp.first).is_relative() ? here : check.input_stamps).insert(stamp);
  if (!membisect::changed_input(here, folder).empty()) return false;
  if (check.input_stamps.empty()) return true;
  try {
    return pool_.ask(check, {{runner}}).changed_input.empty();
  } catch (const Unreachable&) {
    return false;  // a runner that is like it may run the trial
  }
}

void InputChecker::add(const StringMap& stamps, const fs::path& folder, const Runner& runner, bool ran_here) {
  for (const auto& [path, stamp] : stamps) {
    if (ran_here || fs::path(path).is_relative()) {
      here_[folder].emplace(path, stamp);
    } else if (are_in_conflict(elsewhere_[runner.name].emplace(path, stamp).first->second, stamp)) {
      changed_elsewhere_ = path;
    }
  }
}

std::string InputChecker::changed_input() const {
  for (const auto& [folder, stamps] : here_) {
    for (const auto& [path, stamp] : stamps) {
      if (are_in_conflict(stamp, stamp_again(path, stamp, folder))) return path;
    }
  }
  return changed_elsewhere_;
}

}  // namespace membisect
