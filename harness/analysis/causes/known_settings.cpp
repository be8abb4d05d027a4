#include "harness/analysis/causes/known_settings.hpp"

#include "model/text.hpp"

namespace membisect {
namespace {

/// A setting is tried for a finding in its metric, where the evidence has its clue, if it has one.
struct KnownSetting {
  Metric metric;
  std::string_view clue;
  Setting setting;
};

constexpr std::string_view nccl_manual = "https://docs.nvidia.com/deeplearning/nccl/user-guide/docs/env.html";
constexpr std::string_view torch_variables =
    "https://docs.pytorch.org/docs/stable/cuda_environment_variables.html";
constexpr std::string_view cuda_notes = "https://docs.pytorch.org/docs/stable/notes/cuda.html";
constexpr std::string_view cuda_guide =
    "https://docs.nvidia.com/cuda/cuda-c-programming-guide/index.html#lazy-loading";
constexpr std::string_view onednn_manual =
    "https://uxlfoundation.github.io/oneDNN/dev_guide_primitive_cache.html";
constexpr std::string_view glibc_manual = "https://man7.org/linux/man-pages/man3/mallopt.3.html";

constexpr std::array<KnownSetting, 10> known_settings{{
    {Metric::cuda_reserved, "", {"allocator", "expandable_segments:True", cuda_notes}},
    {Metric::cuda_external, "nccl", {"env.NCCL_CUMEM_ENABLE", "0", nccl_manual}},
    {Metric::cuda_external, "nccl", {"env.NCCL_NVLS_ENABLE", "0", nccl_manual}},
    {Metric::cuda_external, "cuda context", {"env.CUDA_MODULE_LOADING", "LAZY", cuda_guide}},
    {Metric::cuda_external, "cudnn", {"env.TORCH_CUDNN_V8_API_LRU_CACHE_LIMIT", "16", torch_variables}},
    {Metric::host_heap, "cudnn", {"env.TORCH_CUDNN_V8_API_LRU_CACHE_LIMIT", "16", torch_variables}},
    {Metric::cuda_allocated,
     "workspace of aten::cudnn",
     {"env.CUDNN_CONV_WSCAP_DBG", "128", torch_variables}},
    {Metric::cuda_allocated,
     "workspace of cublas",
     {"env.CUBLAS_WORKSPACE_CONFIG", ":16:8", torch_variables}},
    {Metric::host_heap, "mkldnn", {"env.ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16", onednn_manual}},
    {Metric::host_reserved, "", {"env.MALLOC_MMAP_THRESHOLD_", "65536", glibc_manual}},
}};

std::string evidence_in(const Finding& finding, const std::string& culprit) {
  std::string evidence = finding.library + "\n" + culprit + "\n";
  for (const Cause& cause : finding.causes) {
    const Blocks& blocks = cause.blocks;
    if (5 * blocks.bytes < finding.bytes) continue;
    const bool is_product = blocks.inner_operator.ends_with("mm");
    const bool is_workspace = (!blocks.shape && blocks.dtype.empty()) || blocks.dtype == "uint8";
    evidence += is_workspace ? "workspace of " + (is_product ? "cublas" : blocks.inner_operator)
                             : blocks.inner_operator;
    evidence += "\n" + join(blocks.native_stack, "\n") + "\n";
  }
  return lowercase(evidence);
}

}  // namespace

std::vector<Setting> settings_for(const Finding& finding, const std::string& culprit) {
  std::vector<Setting> settings;
  if (finding.main_role() == BlockRole::graph_pool) return settings;
  const std::string evidence = evidence_in(finding, culprit);
  for (const auto& [metric, clue, setting] : known_settings) {
    if (metric == finding.metric && contains(evidence, clue)) settings.push_back(setting);
  }
  return settings;
}

}  // namespace membisect
