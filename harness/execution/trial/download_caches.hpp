#pragma once

#include <vector>

#include "harness/util/files.hpp"
#include "model/environment.hpp"

namespace membisect {

/// A folder into which libraries fetch models and data sets.
struct DownloadCache {
  fs::path folder;
  fs::path usual_place;  // below the home folder, when no variable moves it
  std::string pattern;   // of the entries that are downloads; a folder that a variable names may hold others
};

/// Those of Hugging Face and torch hub, for a program with these variables that starts in `folder`.
std::vector<DownloadCache> download_caches(const EnvVars& variables, const fs::path& folder);

}  // namespace membisect
