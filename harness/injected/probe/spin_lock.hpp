#pragma once

#include <sched.h>

#include <atomic>

namespace membisect::probe {

/// A lock that needs no initialisation and no library, for use inside malloc.
class SpinLock {
 public:
  bool try_lock() { return !held_.exchange(true, std::memory_order_acquire); }
  void lock() {
    while (!try_lock()) sched_yield();
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_{false};
};

}  // namespace membisect::probe
