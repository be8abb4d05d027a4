#pragma once

#include <filesystem>
#include <vector>

namespace membisect {

/// Has the kernel refuse the changes to files that get past the probe, such as a static program's, for this
/// process and all that it starts. Below `writable`, it allows what it can tell apart. On failure, errno says
/// why.
bool guard_writes(const std::vector<std::filesystem::path>& writable);

}  // namespace membisect
