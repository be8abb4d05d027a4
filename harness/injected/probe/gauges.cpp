#include "harness/injected/probe/gauges.hpp"

namespace membisect::probe {

constinit Gauges gauges;
constinit thread_local bool allocating_tensor = false;
constinit thread_local bool pinning_memory = false;

bool StripedGauge::add(std::int64_t bytes) {
  constexpr std::int64_t settle_at = 32 << 10;
  static thread_local unsigned thread_number = 0;
  static thread_local unsigned calls = 0;
  if (thread_number == 0) thread_number = threads_.fetch_add(1, std::memory_order_relaxed) + 1;
  auto& pending = stripes_[thread_number % stripes_.size()].pending;
  const std::int64_t unsettled = pending.fetch_add(bytes, std::memory_order_relaxed) + bytes;
  if (unsettled > -settle_at && unsettled < settle_at) return bytes > 0 && ++calls % 64 == 0;
  shared_.add(pending.exchange(0, std::memory_order_relaxed));
  return true;
}

std::int64_t StripedGauge::live() const {
  std::int64_t total = shared_.live();
  for (const Stripe& stripe : stripes_) total += stripe.pending.load(std::memory_order_relaxed);
  return total;
}

}  // namespace membisect::probe
