#include "harness/execution/trial/download_caches.hpp"

namespace membisect {

std::vector<DownloadCache> download_caches(const EnvVars& variables, const fs::path& folder) {
  const fs::path home = value_in(variables, "HOME");
  const auto named = [&](const char* name, const fs::path& usual) {
    const std::string value = value_in(variables, name);
    if (value.empty()) return usual;
    return value.starts_with("~/") ? home / value.substr(2) : folder / value;
  };
  const fs::path shared = named("XDG_CACHE_HOME", home / ".cache");
  const fs::path hugging_face = named("HF_HOME", shared / "huggingface");
  const fs::path torch = named("TORCH_HOME", shared / "torch");
  constexpr const char* repositories = "*s--*";  // such as models--gpt2
  std::vector<DownloadCache> caches{
      {named("HF_HUB_CACHE", named("HUGGINGFACE_HUB_CACHE", "")), ".cache/huggingface/hub", repositories},
      {named("HF_DATASETS_CACHE", ""), ".cache/huggingface/datasets", "downloads"},
      {named("TRANSFORMERS_CACHE", ""), "", repositories},
      {named("SENTENCE_TRANSFORMERS_HOME", ""), "", repositories},
      {hugging_face / "hub", ".cache/huggingface/hub", "*"},
      {hugging_face / "datasets", ".cache/huggingface/datasets", "*"},
      {hugging_face / "transformers", ".cache/huggingface/transformers", "*"},
      {torch / "hub", ".cache/torch/hub", "*"}};
  std::erase_if(caches, [](const DownloadCache& cache) { return !cache.folder.is_absolute(); });
  for (DownloadCache& cache : caches) cache.folder = resolved(cache.folder);
  return caches;
}

}  // namespace membisect
