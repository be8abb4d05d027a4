#pragma once

#include <stdexcept>
#include <string_view>

#include "harness/injected/recording_format/events.hpp"

namespace membisect::recording {

/// The message completes "the recording ...".
struct Unreadable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A later release wrote it.
struct NewerFormat : Unreadable {
  using Unreadable::Unreadable;
};

constexpr std::size_t most_event_bytes = std::size_t{4} << 20;
constexpr Number most_items = 1 << 20;  // in all the lists of one event
constexpr int deepest_nesting = 8;

/// Turns the events of one stream into bytes, or back. Ids that are new in a step count from its start, so
/// that like steps are like bytes.
class Codec {
 public:
  /// Appends to `bytes`. The event is not changed.
  void encode(Event& event, std::string& bytes);

  Event decode(std::string_view bytes);

 private:
  void advance(Event& event);

  Number highest_ = 0;
  Number floor_ = 0;
};

}  // namespace membisect::recording
