#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/errors.hpp"

namespace membisect {

namespace fs = std::filesystem;

/// The file from byte `offset` on. For files that may well be unreadable, such as another process's in /proc.
Expected<std::string> try_read_file(const fs::path& path, std::uintmax_t offset = 0);

/// Throws Failure when it cannot be read.
std::string read_file(const fs::path& path, std::uintmax_t offset = 0);

/// Nothing when there is no such file. Throws Failure for one that is there and cannot be read.
std::optional<std::string> read_file_if_exists(const fs::path& path, std::uintmax_t offset = 0);

/// The file's last `most` bytes, or nothing.
std::string tail_of_file(const fs::path& path, std::uintmax_t most);

/// Writes beside the file and then renames, so that readers see all of it or none.
void write_file(const fs::path& path, std::string_view content);

void append_to_file(const fs::path& path, std::string_view content);

/// Removes what it can, also where the folders were made read-only.
void remove_tree(const fs::path& path);

/// Whether `path` is `folder` or lies below it, by their spelling alone.
bool is_within(const fs::path& path, const fs::path& folder);

bool is_within_any(const fs::path& path, const std::vector<fs::path>& folders);

/// With every link followed as far as it leads, and no slash at the end.
fs::path resolved(const fs::path& path);

/// Changes when the file does; "absent" when there is none.
std::string size_and_time(const fs::path& path);

/// Replaces a leading `~/` by the home folder.
fs::path expand_home(const std::string& path);

class Descriptor {
 public:
  /// Throws Failure when the file cannot be opened.
  Descriptor(const fs::path& path, int flags);
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor();

  [[nodiscard]] int number() const { return number_; }

  /// By which this process can open the same file again.
  [[nodiscard]] fs::path path() const;

 private:
  int number_;
};

/// An exclusive lock between processes, which the kernel releases however its holder ends.
class FileLock {
 public:
  explicit FileLock(const fs::path& path);

  bool try_lock();

  /// Waits, and lets Ctrl-C through.
  void lock();

  /// As `lock`, but others may share it.
  void share();

 private:
  Descriptor file_;
};

/// Whether some process holds the exclusive lock on that file.
bool is_locked(const fs::path& path);

}  // namespace membisect
