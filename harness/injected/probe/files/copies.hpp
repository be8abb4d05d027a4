#pragma once

#include "harness/injected/probe/files/kernel.hpp"

namespace membisect::probe {

// Where a trial's copies lie. They form a sparse tree in which each has its file's whole canonical path.

/// Whether this process is part of an isolated trial.
bool is_isolated();

/// Reads the settings again, for a process that has changed its environment.
void enter_view();

/// False until the probe has taken a write of some process of the trial.
bool has_copies();

Zone zone_of(const char* path);

/// Whether a real zone begins at or below `folder`, which therefore cannot go.
bool holds_a_zone(const char* folder);

/// Whether one begins exactly there: the path is real, and the folder that it is in is not.
bool begins_a_zone(const char* path);

bool copy_path_of(const char* path, Path& copy);

/// Where this thread prepares the copy of `path`, on the same file system.
void draft_path_of(const char* path, Path& draft);

/// Turns the path of a copy into the path that the program knows. False for any other path.
bool strip_copies(Path& path);

/// How much of a canonical path is the folder that the top of its tree of copies stands for.
std::size_t top_length_of(const char* path);

std::uint64_t hash_of(const char* path);
void mark_as_copied(const char* path);

/// Sometimes true for a path that was not marked.
bool may_be_copied(std::uint64_t hash);

}  // namespace membisect::probe
