#pragma once

namespace membisect::probe {

/// As renameat2. The isolation cuts one file system into several, so a file that the kernel will not move
/// between them is copied and removed.
long rename_file(int from_folder, const char* from, int to_folder, const char* to, unsigned flags);

}  // namespace membisect::probe
