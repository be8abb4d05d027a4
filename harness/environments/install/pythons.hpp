#pragma once

#include <map>
#include <optional>
#include <string>

#include "harness/environments/install/uv.hpp"
#include "model/results.hpp"

namespace membisect {

struct Interpreter {
  std::string version;
  fs::path path;
};

/// Finds or fetches the interpreters that pip environments are built on.
class Pythons {
 public:
  Pythons(Uv& uv, fs::path cache, fs::path scratch, Progress& progress);

  /// `version` is "3.12", "3.12.1", or empty for the first Python on PATH.
  std::optional<Interpreter> find(const std::string& version);

  /// That release if it is installed, else another of its minor version, and else one that is fetched.
  std::optional<Interpreter> find_near(const std::string& version);

  /// Makes `find` prefer an interpreter that one of the user's environments already has.
  void adopt(const Interpreter& interpreter);

 private:
  std::optional<fs::path> installed(const std::string& version);
  std::optional<fs::path> locate(const std::string& version);
  std::optional<fs::path> from_conda(const std::string& version);

  Uv& uv_;
  fs::path cache_;
  fs::path scratch_;
  Progress& progress_;
  std::map<std::string, std::optional<Interpreter>> known_;
};

}  // namespace membisect
