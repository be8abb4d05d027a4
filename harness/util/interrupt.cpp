#include "harness/util/interrupt.hpp"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <initializer_list>
#include <thread>

#include "model/errors.hpp"

namespace membisect {
namespace {

volatile std::sig_atomic_t interrupted = 0;

void on_signal(int /*number*/) { interrupted = 1; }

}  // namespace

void catch_interrupts() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // Under nohup a hang-up stays ignored.
    if (std::signal(number, on_signal) == SIG_IGN && number == SIGHUP) std::signal(number, SIG_IGN);
  }
}

bool is_interrupted() { return interrupted != 0; }

void throw_if_interrupted() {
  if (is_interrupted()) throw Interrupted{};
}

void pause_for(double seconds) {
  constexpr double slice = 0.05;
  for (; seconds > 0 && !is_interrupted(); seconds -= slice)
    std::this_thread::sleep_for(std::chrono::duration<double>(std::min(seconds, slice)));
  throw_if_interrupted();
}

CleaningUp::CleaningUp() : was_interrupted_(is_interrupted()) { interrupted = 0; }

CleaningUp::~CleaningUp() {
  if (was_interrupted_) interrupted = 1;
}

}  // namespace membisect
