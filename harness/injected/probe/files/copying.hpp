#pragma once

#include "harness/injected/probe/files/lookup.hpp"

namespace membisect::probe {

// The steps of copy-before-write. None of them checks what the user may do to the real file.

enum class Content : std::uint8_t { kept, dropped };

/// Makes the folders that an entry's copy lies in, and gives the copy's path.
long prepare_copy(const Entry& entry, Path& copy);

/// Gives a real file or folder a copy, unless another process was first.
long copy_up(Entry& entry, Content content);

/// Makes a file or a link at `to` that is like the one at `from`.
long clone_file(const char* from, const char* to, Content content);

/// Writes the bytes of the file at `from` into the empty open file.
long copy_content(const char* from, long to);

/// Hides the real file of that name, whose copy has gone.
long mark_as_removed(const Entry& entry);

/// For a new folder, which must not show what was in a real one of the same name.
void hide_real_children(const Entry& folder);

}  // namespace membisect::probe
