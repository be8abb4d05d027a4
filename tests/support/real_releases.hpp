#pragma once

#include "harness/util/installation.hpp"
#include "tests/support/sandbox.hpp"

namespace membisect {

class RealReleases : public Sandbox {
 protected:
  RealReleases() { use_real_index(); }

  void take_job(const std::string& workload) {
    write("job.py", read_file(SOURCE_DIR "/workloads/" + workload));
  }
};

/// conda's CPU builds of torch are a third of the size of PyPI's, which bring CUDA.
class RealTorch : public RealReleases {
 protected:
  void SetUp() override {
    if (fs::space(outside).available < gibibytes_needed() * 1024 * mib)
      GTEST_SKIP() << "it needs " << gibibytes_needed() << " GiB of free disk";
  }
  [[nodiscard]] virtual std::uintmax_t gibibytes_needed() const { return 8; }

  static std::string torch(const std::string& version) {
    return (find_tool("micromamba") ? "python=3.11,conda.pytorch==" : "python=3.11,torch==") + version;
  }
};

class FullTorch : public RealTorch {
  [[nodiscard]] std::uintmax_t gibibytes_needed() const override { return find_tool("micromamba") ? 25 : 45; }
};

}  // namespace membisect
