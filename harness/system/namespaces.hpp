#pragma once

namespace membisect {

// What the warden can do to itself and its children. On failure, errno says why.

/// Covers `folder` with a view whose changes go to `upper`.
bool mount_overlay(const char* folder, const char* upper, const char* work);

/// Makes every file system read-only but `scratch`, takes the network away, and makes the next child the
/// first of a new set of processes. `overlaid` is the folder that `mount_overlay` will cover, or null.
bool confine_to(const char* scratch, const char* overlaid);

/// For that child. It stays behind to adopt orphans, and a child of its own returns.
void become_init();

}  // namespace membisect
