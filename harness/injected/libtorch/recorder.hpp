#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "harness/injected/libtorch/call_reader.hpp"
#include "harness/injected/libtorch/settings.hpp"
#include "harness/injected/recording_format/file.hpp"

namespace membisect::recording {

using Tensors = std::vector<at::Tensor>;

/// A call between its start and its end.
struct OpenCall {
  OperatorInfo* callee = nullptr;
  Treatment treatment = Treatment::recorded;
  Call call;
  Tensors inputs;  // of a transparent one: those that take gradients
  SettingValues settings{};
};

/// Writes one process's stream. Any thread may call it, with or without Python's lock, so it calls no
/// operator and ends no tensor while it holds its own.
class Recorder {
 public:
  Recorder(const std::string& path, const std::string& torch);

  OperatorInfo& callee(const c10::OperatorName& name);
  OpenCall begin(OperatorInfo& callee, Arguments arguments);
  void end(OpenCall& open, const std::vector<c10::IValue>& results);

  /// False for one inside another.
  bool begin_backward(const Tensors& roots, const Tensors& gradients, const Tensors& inputs, Backward how);
  void end_backward(const Tensors& results, bool has_failed);
  [[nodiscard]] bool is_in_backward() const { return is_in_backward_; }

  void link(const std::string& what, const Tensors& inputs, const Tensors& outputs, const Tensors& saved);
  void see(const at::Tensor& tensor);
  void replace_data(const at::Tensor& tensor);
  void iteration(Number loop);
  void group(const void* address, Number rank, Numbers ranks);
  void act(Action::Kind kind);
  void change_hooks(Number by);
  void gap(const std::string& what, const std::string& stand_in);

 private:
  using Lock = std::lock_guard<std::mutex>;

  struct LoopMarks {
    Number unwritten = 0;
    Number events_at_last = -1;
  };

  void emit(Event event);
  void emit_marks();
  void emit_settings(const SettingValues& settings);
  void emit_gap(const std::string& what, const std::string& stand_in);
  void poll();
  void summarise(const OperatorInfo& callee, Arguments arguments);
  Number stream_number(c10::Device gpu);
  Ids ids_of(const Tensors& tensors);

  std::mutex mutex_;
  Writer writer_;
  Tracker tracker_;
  Number events_ = 0;
  bool has_ended_ = false;
  std::unordered_map<c10::OperatorName, OperatorInfo> callees_;
  Number operators_ = 0;
  SettingValues settings_{};
  Groups groups_;
  Number group_count_ = 0;
  std::map<Number, Number> streams_{{0, 0}};
  std::set<std::string> gaps_;
  std::map<Number, LoopMarks> loops_;
  bool has_unwritten_marks_ = false;

  std::atomic<bool> is_in_backward_ = false;
  Backward backward_;
  Id newest_before_backward_ = Id::none;
  std::vector<Event> deferred_;  // the collectives of a backward pass, which are replayed after it
};

}  // namespace membisect::recording
