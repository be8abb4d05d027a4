#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/environments/install/pip_settings.hpp"
#include "harness/util/process.hpp"
#include "model/errors.hpp"

namespace membisect {

struct PipProblem {
  std::vector<std::string> requirements;
  std::map<std::string, std::string> preferred;  // versions to keep where the requirements allow
  std::set<std::string> provided;  // by other means: neither they nor their dependencies are wanted
  fs::path python;                 // any interpreter, when that of `python_version` is not built yet
  std::string python_version;
  std::string torch_backend;     // such as "cu126", to take torch from PyTorch's own index
  bool is_wheels_alone = false;  // no source archives, and no dependencies
};

/// The uv program, with the user's index settings: uv's own where there are any, else pip's.
class Uv {
 public:
  /// `index_options` are lines from a requirements file, which go before both.
  Uv(fs::path scratch, std::vector<std::string> index_options);

  Expected<std::map<std::string, PipPackage>> resolve(const PipProblem& problem);

  /// For each package of the latest resolution, those that depend on it.
  [[nodiscard]] std::multimap<std::string, std::string> dependents() const;

  Expected<void> create_venv(const fs::path& python, const fs::path& folder,
                             const std::vector<std::string>& options);
  Expected<void> install(const fs::path& venv, const std::map<std::string, PipPackage>& packages,
                         const std::string& torch_backend);

  /// An installed interpreter of that version, or with no version the default one.
  std::optional<fs::path> find_python(const std::string& version);
  bool download_python(const std::string& version);

  /// Where it keeps its downloads.
  std::optional<fs::path> cache_folder();

  /// Throws UsageError when that folder has other things too, since uv clears it whole.
  void check_downloads_are_alone();
  void clear_downloads();

  const Indexes& indexes();

  /// Another line of a requirements file, for all that follows.
  void add_index_option(const std::string& line);

  /// A pylock.toml of just those packages, which names their files.
  std::optional<std::string> list_files(const ResolvedEnv& environment);

  /// Lines of a requirements file that give another machine those of the indexes that are not uv's default.
  std::vector<std::string> portable_options();

 private:
  Output run(std::vector<std::string> arguments, const EnvVars& environment = inherited_environment());
  Output run_with_indexes(const std::vector<std::string>& arguments);
  Indexes ask_indexes(const EnvVars& environment);

  fs::path scratch_;
  std::vector<std::string> index_options_;
  std::optional<Indexes> indexes_;
  StringMap environment_;
  fs::path some_python_;  // uv needs one even to show its settings, and an image may have none on PATH
};

}  // namespace membisect
