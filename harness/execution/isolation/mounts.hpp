#pragma once

#include "harness/util/isolation_request.hpp"

namespace membisect {

/// What is in these is the kernel's, and no file of the user's. /dev/shm is the exception.
inline const std::vector<std::filesystem::path> kernel_folders{"/dev", "/proc", "/sys"};

struct Mounted {
  std::vector<std::filesystem::path> overlaid;
  bool is_rest_read_only = false;  // and will stay so
};

/// Makes all but the real paths read-only, and mounts as many overlays as are worth their time. This process
/// must have mounts of its own.
Mounted mount_view(const Isolation& request);

}  // namespace membisect
