#pragma once

#include "reports/text_parts.hpp"

namespace membisect {

// Causes and cures, as parts of a document and as rows of its text. Only reports/ includes this.

Json json_of_causes(const std::vector<Cause>& causes);
Json json_of_cures(const std::vector<Cure>& cures);
Json json_of_allocator_cure(const std::vector<Cure>& cures);
Json json_of_roles(const RoleBytes& roles);
Json json_of_lines(const std::vector<SiteShare>& lines);
Json json_of_releases(const std::vector<ReleasePeak>& releases);

/// The few that explain most. Those of a bisect have a plus sign.
void add_causes(Rows& rows, const Json& causes, bool are_excess);
void add_cures(Rows& rows, const Json& document);

/// What a run's peak is made of, where no finding tells of it.
void add_peak(Rows& rows, const Json& document);

}  // namespace membisect
