#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <map>
#include <unordered_map>

#include "harness/injected/recording_format/events.hpp"

namespace membisect::recording {

/// Names the program's tensors, and finds out when the program lets go of each.
///
/// LibTorch tells nobody of that, so they are watched through weak references. Those are never locked: the
/// last strong one would then end here, and take Python's lock while the caller holds the recorder's.
class Tracker {
 public:
  explicit Tracker(std::function<void(Event)> emit) : emit_(std::move(emit)) {}

  /// For a tensor that is about to be used. An unknown one, or one that changed unseen, is described first.
  Id use(const at::Tensor& tensor, bool is_being_linked = false);

  /// For one that was in use all along, whatever Python did.
  void keep(Id id);

  /// For one that an event has just made or changed.
  Output note(const at::Tensor& tensor);

  /// Its storage was replaced, as by `tensor.data = ...`.
  void redescribe(const at::Tensor& tensor);

  /// Whether autograd took it up since it was last seen.
  [[nodiscard]] bool has_gained_history(const at::Tensor& tensor) const;

  /// Whether its values may have changed since this was last asked.
  bool has_new_values(const at::Tensor& tensor);

  /// Reports the tensors that were dropped, among those named after `floor`.
  void report_drops(Id floor = Id::none);

  /// Reports the program's assignments to `.grad`, and then its drops.
  void poll();

  /// Reports what a backward pass left in `.grad`.
  void report_gradients();

  [[nodiscard]] Id newest() const { return static_cast<Id>(count_); }

 private:
  struct Known {
    c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>
        weak;  // also keeps its address from reuse
    Id id = Id::none;
    c10::weak_intrusive_ptr<c10::StorageImpl> storage{c10::intrusive_ptr<c10::StorageImpl>()};
    const c10::TensorImpl* gradient = nullptr;
    Number version_read = -1;
    bool requires_grad = false;
    bool is_leaf = false;
    bool is_released = false;
  };

  Known& known(const at::Tensor& tensor);
  void describe(Known& entry, const at::Tensor& tensor);
  void bind(Known& entry, const at::Tensor& tensor);
  void unbind(const Known& entry);
  void revive(Known& entry);
  void look_at(Known*& entry);
  [[nodiscard]] static const at::Tensor* changed_gradient(const Known& entry);
  void set_gradient(Known& entry, const at::Tensor& gradient);

  template <typename Visit>
  void for_each_in_turn(const Visit& visit);

  std::function<void(Event)> emit_;
  Number count_ = 0;
  std::unordered_map<const c10::TensorImpl*, Known> known_;
  std::vector<Known*> by_age_;  // null where one has died
  std::unordered_map<Id, Known*> released_;
  std::size_t dead_ = 0;
  std::size_t turn_ = 0;
  std::unordered_map<const c10::StorageImpl*, std::map<Id, Known*>> sharers_;
};

}  // namespace membisect::recording
