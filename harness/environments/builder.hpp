#pragma once

#include "harness/environments/uv.hpp"
#include "model/results.hpp"

namespace membisect {

/// An environment on disk, ready to run in.
struct BuiltEnvironment {
  fs::path python;
  Settings variables;  // what activating it would set, apart from PATH
};

/// Names the software of a lock by its content. `env` and `vars` are no part of it.
std::string software_digest(const Lock& lock);

/// Whether building it would install nothing.
bool is_built(const Lock& lock, const fs::path& cache);

/// Builds each lock once, in the cache that all of a user's runs share.
class Builder {
 public:
  Builder(Uv& uv, fs::path cache, fs::path scratch, Progress& progress);

  /// `label` says in progress lines what is being installed.
  OrUnavailable<BuiltEnvironment> build(const Lock& lock, const std::string& label);

 private:
  std::optional<Unavailable> fill_venv(const Lock& lock, const fs::path& python, const fs::path& venv);

  Uv& uv_;
  fs::path cache_;
  fs::path scratch_;
  Progress& progress_;
};

}  // namespace membisect
