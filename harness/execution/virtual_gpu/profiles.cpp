#include "harness/execution/virtual_gpu/profiles.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <cctype>

#include "model/text.hpp"

namespace membisect {
namespace {

constexpr std::string_view profiles_toml =
#include "profiles.toml.inc"
    ;

GpuProfile profile_from(toml::node_view<const toml::node> gpu, const toml::table& file) {
  const auto text = [&](const char* key) { return gpu[key].value<std::string>().value(); };
  const auto number = [](auto table, const char* key) { return table[key].template value<int>().value(); };
  const std::string capability = text("capability");
  const auto trial_spec = file["architectures"][capability];
  GpuProfile profile{.name = text("name"),
                     .product = text("product"),
                     .major = std::stoi(capability),
                     .minor = std::stoi(capability.substr(capability.find('.') + 1)),
                     .memory = number(gpu, "memory_mib") * mib,
                     .multiprocessors = number(gpu, "multiprocessors"),
                     .threads_per_multiprocessor = number(trial_spec, "threads"),
                     .blocks_per_multiprocessor = number(trial_spec, "blocks"),
                     .shared_memory_per_multiprocessor = number(trial_spec, "shared_kib") * kib,
                     .shared_memory_per_block = number(trial_spec, "shared_per_block_kib") * kib,
                     .l2_cache = number(gpu, "l2_cache_mib") * mib,
                     .source = text("source")};
  if (const auto* aliases = gpu["aliases"].as_array()) {
    for (const auto& alias : *aliases) profile.aliases.push_back(alias.value<std::string>().value());
  }
  return profile;
}

/// The letters and digits, without the brands in front: "4090" of "NVIDIA GeForce RTX 4090".
std::string essence(std::string_view spelling) {
  std::string text = lowercase(spelling);
  std::erase_if(text, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  for (const std::string_view brand : {"nvidia", "geforce", "tesla", "rtx"}) {
    if (text.starts_with(brand)) text.erase(0, brand.size());
  }
  return text;
}

}  // namespace

const std::vector<GpuProfile>& gpu_profiles() {
  static const std::vector<GpuProfile> profiles = [] {
    const toml::table file = toml::parse(profiles_toml);
    std::vector<GpuProfile> all;
    for (const auto& gpu : *file["gpu"].as_array()) all.push_back(profile_from(toml::node_view(gpu), file));
    return all;
  }();
  return profiles;
}

std::optional<GpuProfile> find_gpu_profile(std::string_view spelling) {
  const auto matches = [wanted = essence(spelling)](const std::string& name) {
    return essence(name) == wanted;
  };
  for (const GpuProfile& profile : gpu_profiles()) {
    if (matches(profile.name) || matches(profile.product) || std::ranges::any_of(profile.aliases, matches)) {
      return profile;
    }
  }
  return std::nullopt;
}

}  // namespace membisect
