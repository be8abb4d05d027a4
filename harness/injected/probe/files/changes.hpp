#pragma once

#include "harness/injected/probe/files/copying.hpp"

namespace membisect::probe {

// A trial's changes to files. Each goes to the kernel where that is safe, and else to a copy.

/// What a call does to the file that it is given.
enum class Change : std::uint8_t {
  status,         // its mode, owner, times or attributes
  write,          // to one that exists
  overwrite,      // the same, and what was in it is lost
  write_or_make,  // as O_CREAT
  overwrite_or_make,
  make,         // it must not exist
  make_inside,  // a file without a name, in that folder
};

long change_file(int folder, const char* path, Links links, Change change, PathCall call);

/// A change of status through a descriptor, which may be one of a real file that was opened for reading.
long change_open_file(int file, Callback<> by_descriptor, PathCall by_path);

/// As openat.
long open_file(int folder, const char* path, int flags, mode_t mode);

long make_folder(int folder, const char* path, mode_t mode);

/// As unlinkat.
long remove_file(int folder, const char* path, int flags);

/// As linkat.
long link_file(int from_folder, const char* from, int to_folder, const char* to, int flags);

/// Whether the kernel gets the first try at a change of this entry.
bool goes_to_kernel(const Entry& entry);

/// Whether that answer of the kernel's leaves the change to the probe.
bool is_left_to_probe(const Entry& entry, long result);

/// Whether the user could add or remove that name outside a trial.
long check_parent(const Entry& entry);

}  // namespace membisect::probe
