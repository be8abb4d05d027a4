#pragma once

#include <functional>

#include "model/description.hpp"

namespace membisect {

struct TextFile {
  std::string name;
  std::string text;
};

/// Finds the file that `-r NAME` means in the file `from`, if it may be read.
using Includer = std::function<std::optional<TextFile>(const std::string& name, const std::string& from)>;

/// Reads every listing and report of an environment that the text holds, and passes over the prose around
/// them. Throws UsageError when there is none, or when they contradict each other.
Description read_pasted(const TextFile& file, const Includer& include);

}  // namespace membisect
