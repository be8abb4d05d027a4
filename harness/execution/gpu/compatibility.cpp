#include "harness/execution/gpu/compatibility.hpp"

#include <fmt/format.h>

#include "model/version.hpp"

namespace membisect {
namespace {

bool is_at_least(const std::string& version, std::string_view least) {
  return Version::parse(without_installer(version)) >= Version::parse(least);
}

/// Within a major release, a newer runtime works on that release's first driver.
const char* oldest_driver_for(const std::string& cuda) {
  if (is_at_least(cuda, "13")) return "580";
  return is_at_least(cuda, "12") ? "525" : "450";
}

/// Ada's GPUs run Ampere's kernels.
const char* oldest_cuda_for(int architecture) {
  if (architecture >= 100) return "12.8";
  if (architecture >= 90) return "11.8";
  return architecture >= 80 ? "11.0" : "0";
}

/// CUDA 13 dropped all before Turing. torch's builds for 12.8 and 12.9 dropped Pascal in 2.8, and Volta
/// in 2.11.
int oldest_architecture_in(const std::string& cuda, const std::string& torch) {
  if (is_at_least(cuda, "13") || (is_at_least(cuda, "12.8") && is_at_least(torch, "2.11"))) return 75;
  return is_at_least(cuda, "12.8") && is_at_least(torch, "2.8") ? 70 : 0;
}

}  // namespace

Expected<void> check_compatibility(const Point& point, int architecture) {
  const std::string cuda = value_in(point, "cuda");
  const std::string driver = value_in(point, "driver");
  const std::string gpu = value_in(point, "gpu");
  if (cuda.empty()) return {};
  if (!driver.empty() && !is_at_least(driver, oldest_driver_for(cuda)))
    return failed(
        fmt::format("CUDA {} needs driver {} or later, not {}; choose a newer driver or an older cuda, or "
                    "add cuda-compat==VERSION on a data-centre GPU",
                    cuda, oldest_driver_for(cuda), driver));
  if (!is_at_least(cuda, oldest_cuda_for(architecture)))
    return failed(fmt::format("a build for CUDA {} has no kernels for the {}; choose cuda={} or later", cuda,
                              gpu, oldest_cuda_for(architecture)));
  if (architecture > 0 && architecture < oldest_architecture_in(cuda, value_in(point, "torch")))
    return failed(fmt::format(
        "this build of torch for CUDA {} has no kernels for the {}; choose cuda=12.6 or earlier", cuda, gpu));
  return {};
}

}  // namespace membisect
