#pragma once

#include <cstdint>

namespace membisect::probe {

// A copied view of the working folder holds links to the user's large files. This keeps writes from reaching
// them.

/// With a null `real_folder`, as under an overlay, everything is allowed.
void start_guarding(const char* view, const char* real_folder);

enum class Content : std::uint8_t { kept, dropped };

/// Gives the view a file of its own in place of a link. False, with errno set, when the path leads into the
/// real folder.
bool may_write(int folder, const char* path, Content content);

/// For removing and renaming, which act on a name and never follow it.
bool may_replace(int folder, const char* path);

}  // namespace membisect::probe
