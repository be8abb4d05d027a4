#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/util/files.hpp"
#include "model/environment.hpp"
#include "model/errors.hpp"

namespace membisect {

// The micromamba program, with the user's own channel settings.

bool has_micromamba();

enum class CondaBuilds : std::uint8_t { cpu, cuda, for_this_machine };

Expected<std::vector<CondaPackage>> micromamba_solve(const std::vector<std::string>& specs,
                                                     CondaBuilds builds, const fs::path& scratch);

Expected<void> micromamba_install(const std::vector<CondaPackage>& packages, const fs::path& prefix,
                                  const fs::path& scratch);

std::vector<std::string> micromamba_versions(const std::string& package);

void micromamba_clear_downloads();

/// A file from a prefix's conda-meta. The name is empty when it is not a package's record.
CondaPackage parse_conda_record(std::string_view json);

}  // namespace membisect
