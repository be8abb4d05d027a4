#pragma once

#include "harness/environments/install/uv.hpp"
#include "model/results.hpp"

namespace membisect {

/// An environment on disk, ready to run in.
struct BuiltEnvironment {
  fs::path python;
  EnvVars variables;  // what activating it would set, apart from PATH
};

/// Names the software of an environment by its content. `env` and `vars` are no part of it.
std::string software_digest(const ResolvedEnv& environment);

/// Whether building it would install nothing.
bool is_built(const ResolvedEnv& environment, const fs::path& cache);

/// Builds each environment once, in the cache that all of a user's runs share.
class Builder {
 public:
  Builder(Uv& uv, fs::path cache, fs::path scratch, Progress& progress);

  /// `label` says in progress lines what is being installed.
  Expected<BuiltEnvironment> build(const ResolvedEnv& environment, const std::string& label);

 private:
  Expected<void> fill_venv(const ResolvedEnv& environment, const fs::path& python, const fs::path& venv);

  Uv& uv_;
  fs::path cache_;
  fs::path scratch_;
  Progress& progress_;
};

}  // namespace membisect
