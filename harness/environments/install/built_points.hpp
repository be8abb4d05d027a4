#pragma once

#include "harness/util/files.hpp"
#include "model/environment.hpp"

namespace membisect {

// A search prefers releases that are built, and cannot afford to resolve each to find out. So the cache keeps
// a list. It is only a hint: an entry may be missing, or outlive its environment.

/// Its Python and packages.
Point software_in(Point point);

void note_built_point(const ResolvedEnv& environment, const fs::path& cache);
void forget_built_point(const std::string& software_digest, const fs::path& cache);
std::set<Point> points_built_in(const fs::path& cache);

}  // namespace membisect
