#pragma once

namespace membisect {

// What the supervisor can do to itself and its children. On failure, errno says why.

/// From now on, what this process mounts is seen only by it and its children.
bool take_own_mounts();

/// Whether it runs in a user namespace, where it knows only some of the files' owners.
bool has_own_users();

/// Takes the network away, and makes the next child the first of a new set of processes.
bool confine();

/// For that child. It stays behind to adopt orphans, and a child of its own returns.
void become_init();

}  // namespace membisect
