#include "harness/environments/install/free_space.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/environments/install/built_points.hpp"
#include "harness/environments/install/downloads.hpp"
#include "harness/util/installation.hpp"

namespace membisect {
namespace {

// Room for any environment, so the index need not be asked for sizes.
constexpr Bytes ample_space = 24 * gib;

// Archives are unpacked as they arrive, and libraries compress to about half their size or less.
constexpr Bytes least_expansion = 2;

Bytes free_at(fs::path folder) {
  while (!fs::exists(folder) && folder.has_relative_path()) folder = folder.parent_path();
  return static_cast<Bytes>(fs::space(folder).available);
}

}  // namespace

void require_space_for(ResolvedEnv environment, const std::string& label, Uv& uv, const fs::path& cache) {
  if (environment_variable("MEMBISECT_SPACE_CHECK") == "off") return;
  const fs::path fullest = std::ranges::min({cache, uv.cache_folder().value_or(cache)}, {}, free_at);
  const Bytes available = free_at(fullest);
  if (available >= ample_space) return;
  for (const Point& built : points_built_in(cache)) {
    std::erase_if(environment.pip,
                  [&](const auto& entry) { return value_in(built, entry.first) == entry.second.version; });
    std::erase_if(environment.conda, [&](const CondaPackage& package) {
      return value_in(built, package_factor(package.name)) == std::string(conda_mark) + package.version;
    });
  }
  Bytes download = 0;
  for (const auto& [url, size] : downloads_for(environment, uv).value_or(std::map<std::string, Bytes>{}))
    download += size;
  if (download * least_expansion <= available) return;
  throw Failure(fmt::format(
      "{} needs about {} of disk space for a download of {}, and {} has {} free; run membisect env prune "
      "--downloads, or move MEMBISECT_CACHE and UV_CACHE_DIR (if it is downloaded already, set "
      "MEMBISECT_SPACE_CHECK=off)",
      label, format_size(download * least_expansion), format_size(download), fullest.string(),
      format_size(available)));
}

}  // namespace membisect
