#include "harness/util/digest.hpp"

#include <fmt/format.h>

#include <random>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace membisect {

std::string digest(std::string_view content) {
  const XXH128_hash_t hash = XXH3_128bits(content.empty() ? "" : content.data(), content.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string random_name() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}", source(), source());
}

}  // namespace membisect
