#include "harness/injected/libtorch/tracker.hpp"

#include <c10/core/CPUAllocator.h>

#include "harness/injected/libtorch/tensors.hpp"

namespace membisect::recording {
namespace {

// Before each operator, all tensors are looked at while they are no more than a model of BERT's size has.
// Beyond that, the youngest are, and the others in turns, so that a program that hoards tensors takes linear
// time.
constexpr std::size_t youngest = 1024;
constexpr std::size_t few_older = 3072;
constexpr std::size_t one_turn = 512;

/// Until torch 2.9, a tensor takes over its Python object when Python lets go of that.
template <typename Slot>
auto python_has_let_go(Slot* slot, std::size_t /*uses*/, int /*preferred*/) -> decltype(slot->owns_pyobj()) {
  return slot->_unchecked_untagged_pyobj() != nullptr && slot->owns_pyobj();
}

/// Since then, it holds one reference to the object whenever something else uses the tensor.
template <typename Slot>
bool python_has_let_go(Slot* slot, std::size_t uses, long /*fallback*/) {
  const auto* references = reinterpret_cast<const std::uint32_t*>(slot->load_pyobj());
  return references != nullptr && uses > 1 && *references == 1;
}

const c10::StorageImpl* storage_of(const c10::TensorImpl& tensor) {
  return is_dense(tensor) ? tensor.storage().unsafeGetStorageImpl() : nullptr;
}

bool is_foreign(const at::Tensor& tensor) {
  return tensor.is_cpu() &&
         tensor.storage().data_ptr().get_deleter() != c10::GetCPUAllocator()->raw_deleter();
}

}  // namespace

Tracker::Known& Tracker::known(const at::Tensor& tensor) {
  if (const auto found = known_.find(tensor.unsafeGetTensorImpl()); found != known_.end())
    return found->second;
  Known entry{decltype(Known::weak)(tensor.getIntrusivePtr()), static_cast<Id>(++count_)};
  return *by_age_.emplace_back(&known_.emplace(tensor.unsafeGetTensorImpl(), std::move(entry)).first->second);
}

void Tracker::unbind(const Known& entry) {
  const auto found = sharers_.find(entry.storage._unsafe_get_target());
  if (found == sharers_.end()) return;
  found->second.erase(entry.id);
  if (found->second.empty()) sharers_.erase(found);
}

void Tracker::bind(Known& entry, const at::Tensor& tensor) {
  const c10::StorageImpl* storage = storage_of(*tensor.unsafeGetTensorImpl());
  if (storage == nullptr || storage == entry.storage._unsafe_get_target()) return;
  unbind(entry);
  entry.storage = tensor.storage().getWeakStorageImpl();
  sharers_[storage][entry.id] = &entry;
}

void Tracker::revive(Known& entry) {
  if (!std::exchange(entry.is_released, false)) return;
  released_.erase(entry.id);
  emit_(Hint{Hint::Kind::revived, entry.id});
}

void Tracker::keep(Id id) {
  if (const auto found = released_.find(id); found != released_.end()) revive(*found->second);
}

void Tracker::describe(Known& entry, const at::Tensor& tensor) {
  Input input{{entry.id, shape_of(*tensor.unsafeGetTensorImpl())}};
  const c10::StorageImpl* storage = storage_of(*tensor.unsafeGetTensorImpl());
  if (const auto found = sharers_.find(storage); found != sharers_.end()) {
    Known& sharer = *found->second.begin()->second;
    revive(sharer);
    input.alias = sharer.id;
  } else if (storage != nullptr) {
    input.bytes = static_cast<Number>(storage->nbytes());
    input.is_foreign = is_foreign(tensor);
  }
  bind(entry, tensor);
  entry.version_read = -1;
  emit_(std::move(input));
}

Id Tracker::use(const at::Tensor& tensor, bool is_being_linked) {
  const Number before = count_;
  Known& entry = known(tensor);
  revive(entry);
  if (count_ != before || storage_of(*tensor.unsafeGetTensorImpl()) != entry.storage._unsafe_get_target())
    describe(entry, tensor);
  if (tensor.requires_grad() != entry.requires_grad) {
    entry.requires_grad = tensor.requires_grad();
    entry.is_leaf = entry.requires_grad && tensor.is_leaf();
    if (!is_being_linked)
      emit_(
          Action{entry.requires_grad ? Action::Kind::require_grad : Action::Kind::require_no_grad, entry.id});
  }
  return entry.id;
}

Output Tracker::note(const at::Tensor& tensor) {
  Known& entry = known(tensor);
  revive(entry);
  bind(entry, tensor);
  entry.requires_grad = tensor.requires_grad();
  entry.is_leaf = entry.requires_grad && tensor.is_leaf();
  return {entry.id, shape_of(*tensor.unsafeGetTensorImpl())};
}

void Tracker::redescribe(const at::Tensor& tensor) {
  if (const auto found = known_.find(tensor.unsafeGetTensorImpl()); found != known_.end()) {
    revive(found->second);
    describe(found->second, tensor);
  }
  use(tensor);
}

bool Tracker::has_gained_history(const at::Tensor& tensor) const {
  const auto found = known_.find(tensor.unsafeGetTensorImpl());
  return tensor.requires_grad() && (found == known_.end() || !found->second.requires_grad);
}

bool Tracker::has_new_values(const at::Tensor& tensor) {
  if (tensor.is_inference()) return true;  // it has no version
  return std::exchange(known(tensor).version_read, tensor._version()) != tensor._version();
}

template <typename Visit>
void Tracker::for_each_in_turn(const Visit& visit) {
  const std::size_t size = by_age_.size();
  const std::size_t old = size - std::min(size, youngest);
  const std::size_t from = old <= few_older ? 0 : turn_ % old;
  const std::size_t to = old <= few_older ? old : std::min(old, from + one_turn);
  for (std::size_t at = from; at < to; ++at) visit(at);
  for (std::size_t at = old; at < size; ++at) visit(at);
}

void Tracker::look_at(Known*& entry) {
  c10::TensorImpl* tensor = entry->weak._unsafe_get_target();
  if (const std::size_t uses = entry->weak.use_count(); uses == 0) {
    if (!entry->is_released) emit_(Action{Action::Kind::drop, entry->id});
    unbind(*entry);
    released_.erase(entry->id);
    entry = nullptr;
    known_.erase(tensor);
    ++dead_;
  } else if (!entry->is_released && python_has_let_go(tensor->pyobj_slot(), uses, 0)) {
    entry->is_released = true;
    released_[entry->id] = entry;
    emit_(Hint{Hint::Kind::released, entry->id});
  }
}

void Tracker::report_drops(Id floor) {
  for_each_in_turn([&](std::size_t at) {
    if (by_age_[at] != nullptr && by_age_[at]->id > floor) look_at(by_age_[at]);
  });
  turn_ = turn_ + one_turn + youngest < by_age_.size() ? turn_ + one_turn : 0;
  if (dead_ > std::max<std::size_t>(64, by_age_.size() / 1024)) {
    by_age_.erase(std::remove(by_age_.begin(), by_age_.end(), nullptr), by_age_.end());
    dead_ = 0;
  }
}

const at::Tensor* Tracker::changed_gradient(const Known& entry) {
  if (!entry.is_leaf && entry.gradient == nullptr) return nullptr;
  // One that only the graph holds has its gradient there too, and the replay's autograd does the same.
  if (entry.is_released || entry.weak.expired()) return nullptr;
  const at::Tensor& gradient = entry.weak._unsafe_get_target()->grad();
  return (gradient.defined() ? gradient.unsafeGetTensorImpl() : nullptr) == entry.gradient ? nullptr
                                                                                           : &gradient;
}

void Tracker::set_gradient(Known& entry, const at::Tensor& gradient) {
  revive(entry);
  entry.gradient = gradient.defined() ? gradient.unsafeGetTensorImpl() : nullptr;
  emit_(SetGradient{entry.id, gradient.defined() ? use(gradient) : Id::none});
}

void Tracker::poll() {
  for_each_in_turn([&](std::size_t at) {
    if (by_age_[at] == nullptr) return;
    if (const at::Tensor* gradient = changed_gradient(*by_age_[at])) set_gradient(*by_age_[at], *gradient);
  });
  report_drops();
}

void Tracker::report_gradients() {
  // A copy, since gradients are added on the way.
  for (Known* entry : std::vector(by_age_)) {
    if (entry == nullptr) continue;
    const at::Tensor* gradient = changed_gradient(*entry);
    if (gradient == nullptr) continue;
    // A hook may have put a view of one of DDP's buckets there.
    if (!gradient->defined() || sharers_.count(storage_of(*gradient->unsafeGetTensorImpl())) != 0) {
      set_gradient(*entry, *gradient);
    } else {
      entry->gradient = gradient->unsafeGetTensorImpl();
      emit_(Gradient{entry->id, note(*gradient)});
    }
  }
}

}  // namespace membisect::recording
