#pragma once

#include <c10/core/InferenceMode.h>
#include <c10/core/Stream.h>

#include <map>

#include "harness/injected/libtorch/caller.hpp"
#include "harness/injected/libtorch/settings.hpp"
#include "harness/injected/libtorch/tensors.hpp"
#include "harness/injected/recording_format/file.hpp"

namespace membisect::recording {

/// Replays one rank, a step at a time and in constant memory.
class Player {
 public:
  Player(const std::string& path, Number rank, Host host, Repeat repeat);

  /// Plays up to the start of the next step.
  void play();

  // One for each kind of event.
  void operator()(const Header& /*header*/) {}
  void operator()(const Hint& /*hint*/) {}
  void operator()(const Operator& recorded) { callers_.emplace_back(recorded); }
  void operator()(const Call& call);
  void operator()(const Input& input);
  void operator()(const Gradient& gradient);
  void operator()(const SetGradient& assignment);
  void operator()(const Contents& contents) { write_values(state_.at(contents.id), contents); }
  void operator()(const OpaqueGradEdge& link);
  void operator()(const Backward& backward);
  void operator()(const Setting& setting);
  void operator()(const Action& action);
  void operator()(const Group& group);

 private:
  void rewind();
  void finish_collectives();
  void choose_stream();
  std::vector<at::Tensor> all_of(const Ids& ids) const;

  std::string path_;
  Number stream_;
  Reader reader_;
  Repeat repeat_;
  Number steps_read_ = 0;
  Number rounds_ = 0;
  ReplayState state_;
  std::vector<Caller> callers_;
  std::vector<c10::IValue> collectives_;  // under way
  SettingValues settings_{};
  std::optional<c10::InferenceMode> inference_;
  std::map<std::pair<c10::DeviceIndex, Number>, c10::Stream> streams_;
};

}  // namespace membisect::recording
