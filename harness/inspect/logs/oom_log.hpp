#pragma once

#include "model/inspection.hpp"

namespace membisect {

/// Nothing when the text has no message that the GPU ran out of memory.
std::optional<Inspection> inspect_oom_log(std::string_view text);

}  // namespace membisect
