#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/system/files.hpp"
#include "model/environment.hpp"
#include "model/units.hpp"

namespace membisect {

Settings inherited_environment();

/// Shows `folder` to the command as it is, and sends every change to `upper`.
struct Overlay {
  fs::path folder;
  fs::path upper;
  fs::path work;
};

struct Command {
  std::vector<std::string> arguments;
  Settings environment = inherited_environment();
  fs::path folder;  // default: this process's
  std::optional<Overlay> overlay;
  std::string preload;
};

struct ExitStatus {
  int code = 0;
  int signal = 0;
  bool stopped = false;  // by the watcher

  [[nodiscard]] bool succeeded() const { return code == 0 && signal == 0 && !stopped; }
};

/// Called while a command runs, with the pid of which all its processes are descendants. Returns when to be
/// called again, or nothing to stop the command.
using Watcher = std::function<std::optional<Seconds>(pid_t)>;

/// Runs the command in its own session, with no input. When this returns or throws, none of its processes is
/// left.
ExitStatus run_watched(const Command& command, const Descriptor& output, const Descriptor& errors,
                       const Watcher& watcher);

struct Output {
  ExitStatus status;
  std::string out;
  std::string errors;
};

Output run_captured(const Command& command, Seconds timeout = 3600);

Seconds monotonic_seconds();

}  // namespace membisect
