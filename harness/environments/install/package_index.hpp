#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/environments/install/pip_settings.hpp"
#include "model/units.hpp"

namespace membisect {

/// The package's versions on a page of the simple repository API, in JSON or HTML, without the yanked ones.
std::vector<std::string> versions_on_page(std::string_view page, const std::string& package);

/// The package's versions at the first index that has it, as uv chooses, and at the find-links places.
std::vector<std::string> list_versions(const Indexes& indexes, const std::string& package);

/// The size of the file at a URL or a path, without fetching it.
std::optional<Bytes> size_at(std::string place);

}  // namespace membisect
