#pragma once

namespace membisect {

/// Turns SIGINT, SIGTERM and SIGHUP into a flag that long waits check.
void catch_interrupts();

bool is_interrupted();
void throw_if_interrupted();

/// Waits, and lets Ctrl-C through.
void pause_for(double seconds);

/// While it lives, work can be done to clean up after an interruption. A second one still stops that.
class CleaningUp {
 public:
  CleaningUp();
  CleaningUp(const CleaningUp&) = delete;
  CleaningUp& operator=(const CleaningUp&) = delete;
  ~CleaningUp();

 private:
  bool was_interrupted_;
};

}  // namespace membisect
