#include "harness/system/interrupt.hpp"

#include <csignal>
#include <initializer_list>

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

}  // namespace membisect
