#pragma once

#include <fmt/format.h>

#include "tests/support/real_releases.hpp"

namespace membisect {

inline std::string file_of(const Json& result, const std::string& name) {
  return read_file_if_exists(fs::path(result["bundle"].get<std::string>()) / name).value_or("");
}

/// repro.py without its measuring code.
inline std::string program_of(const Json& result) {
  constexpr std::string_view end = "# --- end of measuring code ---\n\n";
  const std::string source = file_of(result, "repro.py");
  return source.substr(std::min(source.size(), source.find(end) + end.size()));
}

/// Runs a bundle's repro.py in an empty folder, with a Python that membisect has built and that passes
/// `test`.
inline int exit_code_of_repro(const Json& result, const fs::path& outside, const std::string& test,
                              const EnvVars& variables = {}) {
  const fs::path empty = outside / "empty";
  remove_tree(empty);
  fs::create_directories(empty);
  write_file(empty / "repro.py", file_of(result, "repro.py"));
  for (const char* kind : {"envs", "conda"}) {
    std::error_code none;
    for (const auto& entry : fs::directory_iterator(outside / "the cache" / kind, none)) {
      const fs::path python = entry.path() / "bin" / "python";
      if (fs::exists(python) &&
          run_captured({{python, "-c", "from importlib.metadata import version; assert " + test}})
              .status.succeeded())
        return run_captured({{python, "repro.py"}, variables, empty}).status.code;
    }
  }
  return -1;
}

}  // namespace membisect
