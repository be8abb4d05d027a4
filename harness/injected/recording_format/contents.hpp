#pragma once

#include "harness/injected/recording_format/events.hpp"

namespace membisect::recording {

enum class Reading : std::uint8_t { nothing, indices, counts, mask };

/// What an operator needs of the values in that parameter, so as not to fail or to give another shape.
Reading reading_of(const std::string& callee, const std::string& overload, const std::string& parameter);

/// `values` is not empty.
Contents summary_of(Numbers values, Reading reading);

/// `count` values with that summary. They are sorted, which offsets need.
Numbers values_like(const Contents& contents, Number count);

}  // namespace membisect::recording
