#pragma once

#include <array>

#include "harness/injected/recording_format/events.hpp"

namespace membisect::recording {

using SettingValues = std::array<Number, static_cast<std::size_t>(Setting::Kind::last) + 1>;

inline Number& value_of(SettingValues& values, Setting::Kind kind) {
  return values.at(static_cast<std::size_t>(kind));
}

/// Reads this thread's, but for the device, the stream and the hooks.
void read_settings(SettingValues& values);

/// Sets those that `read_settings` reads, but for inference mode.
void apply_settings(SettingValues values);

void clear_autocast_cache();

}  // namespace membisect::recording
