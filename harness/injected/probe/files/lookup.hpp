#pragma once

#include <dirent.h>

#include "harness/injected/probe/files/copies.hpp"

namespace membisect::probe {

// What a path means to a trial: the real files, with its copies laid over them.

enum class Place : std::uint8_t {
  absent,
  removed,  // by the trial
  real,
  copy,
  both,  // a real folder in which something has a copy
};

struct Entry {
  Path path;  // canonical, as the program knows it
  Place place;
  mode_t type;
  bool has_real_parent;  // so a real file of this name would show, if it had no copy
  bool is_diverted;      // the kernel would not get here by the path that was given

  [[nodiscard]] bool exists() const { return place != Place::absent && place != Place::removed; }
  [[nodiscard]] bool is_folder() const { return exists() && S_ISDIR(type); }
  [[nodiscard]] bool has_real_file() const;

  /// Where the kernel finds it.
  void locate(Path& location) const;
};

enum class Links : std::uint8_t { followed, not_followed };

inline Links links_in(int flags) {
  return (flags & AT_SYMLINK_NOFOLLOW) != 0 ? Links::not_followed : Links::followed;
}

/// `folder` is a descriptor or AT_FDCWD, as for openat. The result may be the path of a copy.
long make_absolute(int folder, const char* path, Path& absolute);

/// Fails when a folder on the way is missing, but not when only the last name is.
long look_up(int folder, const char* path, Links links, Entry& entry);

/// Makes a call that changes nothing on whatever the path means to the trial.
long on_path(int folder, const char* path, Links links, PathCall call);

/// Visits what the trial sees in a folder, until the visitor returns something other than 0.
long for_each_in(const Entry& folder, Callback<const dirent64&> visit);

/// The same for what is in one real folder, or in one folder of copies with its marks of removal.
long for_each_at(const char* location, Callback<const dirent64&> visit);

inline bool is_dots(const char* name) { return strcmp(name, ".") == 0 || strcmp(name, "..") == 0; }

}  // namespace membisect::probe
