#pragma once

#include "model/environment.hpp"

namespace membisect {

/// A package as a file lists it.
struct ListedPackage {
  std::string version;                    // where the file gives just one
  std::vector<std::string> requirements;  // for pip; more than one when they have markers
  std::string url;                        // or the folder that it was installed from
  bool from_conda = false;
};

/// What a pasted file says about an environment. What it does not say is empty.
struct Description {
  std::string file;
  std::vector<std::string> formats;
  std::string python;
  Point gpu;  // by factor; `gpus` is "0" when the file says that there is no GPU
  bool can_use_gpu = true;
  std::vector<std::string> hardware_in_use;  // the factors that went into the ENV, whose items may drop them
  std::map<std::string, ListedPackage> packages;  // by factor
  bool lists_all_packages = false;
  std::vector<std::string> index_options;  // as lines of a requirements file
  std::vector<std::string> remarks;
  bool is_trusted = false;  // by the user, to install from the URLs and indexes in it
};

/// What it leaves open.
std::vector<std::string> gaps_in(const Description& description);

/// What was understood and what is missing, in one line.
std::string summary_of(const Description& description);

}  // namespace membisect
