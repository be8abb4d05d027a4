#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace membisect::probe {

/// Reads where to record from the environment. False when this process is not part of a trial.
bool open_series();

/// Makes the next record introduce this process, with the one it was forked from.
void restart_series_after_fork();

/// Which of the workload's processes this is. A rank's workers have its rank.
struct Identity {
  std::int64_t rank = -1;
  bool is_worker = false;
};

Identity own_identity();
void set_identity(const Identity& changed);

/// Appends `kind pid numbers... texts...` as one line, in one write. Allocates nothing and keeps errno.
void record(const char* kind, std::initializer_list<std::int64_t> numbers,
            std::initializer_list<const char*> texts = {});

/// Reads the start of a file as a C string, unseen by the file hooks.
bool read_small_file(const char* path, char* buffer, std::size_t capacity);

/// The decimal number at or after `text`, which is moved past it.
std::int64_t next_number(const char*& text);

std::int64_t monotonic_nanoseconds();

}  // namespace membisect::probe
