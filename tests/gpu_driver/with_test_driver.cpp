// Runs a command on a machine that seems to have two A100s: with_test_driver FOLDER PYTHON CUDA COMMAND...
// PYTHON's torch must lack NVIDIA's wheels, or it would load those.

#include <unistd.h>

#include <cstdio>

#include "tests/gpu_driver/install.hpp"

int main(int count, char** words) try {
  using namespace membisect;
  if (count < 5) throw UsageError("usage: with_test_driver FOLDER PYTHON CUDA COMMAND...");
  const VirtualGpuPlan plan{.profile = find_gpu_profile("a100").value(),
                            .count = 2,
                            .cuda = words[3],
                            .python = words[2],
                            .scratch = std::filesystem::path(words[1]) / "test-driver"};
  for (const auto& [name, value] : install_test_driver(plan, {})) setenv(name.c_str(), value.c_str(), 1);
  execvp(words[4], words + 4);
  std::perror(words[4]);
  return 3;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
