#include "harness/util/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include "harness/util/interrupt.hpp"
#include "model/errors.hpp"

namespace membisect {
namespace {

void write_all(const fs::path& path, int flags, std::string_view content) {
  const Descriptor file(path, O_WRONLY | O_CREAT | flags);
  while (!content.empty()) {
    const ssize_t written = write(file.number(), content.data(), content.size());
    if (written < 0) throw Failure(fmt::format("cannot write {}: {}", path.string(), std::strerror(errno)));
    content.remove_prefix(static_cast<std::size_t>(written));
  }
}

tl::unexpected<Error> not_read(const fs::path& path) {
  const int number = errno;
  return failed(fmt::format("cannot read {}: {}", path.string(), std::strerror(number)),
                number == ENOENT || number == ENOTDIR ? ErrorCode::no_such_file : ErrorCode::unavailable);
}

bool took(const Descriptor& file, int kind) {
  if (flock(file.number(), kind | LOCK_NB) == 0) return true;
  if (errno == EWOULDBLOCK) return false;
  throw Failure(
      fmt::format("cannot lock files in the cache ({}); set MEMBISECT_CACHE to a folder on a local disk",
                  std::strerror(errno)));
}

}  // namespace

Expected<std::string> try_read_file(const fs::path& path, std::uintmax_t offset) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.number() < 0) return not_read(path);
  if (offset > 0) lseek(file.number(), static_cast<off_t>(offset), SEEK_SET);
  std::string content;
  std::array<char, 1 << 16> buffer;
  ssize_t size = 0;
  while ((size = read(file.number(), buffer.data(), buffer.size())) > 0) content.append(buffer.data(), size);
  if (size < 0) return not_read(path);
  return content;
}

std::string read_file(const fs::path& path, std::uintmax_t offset) {
  auto content = try_read_file(path, offset);
  if (!content) throw Failure(content.error().why);
  return std::move(*content);
}

std::optional<std::string> read_file_if_exists(const fs::path& path, std::uintmax_t offset) {
  auto content = try_read_file(path, offset);
  if (content) return std::move(*content);
  if (content.error().code != ErrorCode::no_such_file) throw Failure(content.error().why);
  return std::nullopt;
}

void write_file(const fs::path& path, std::string_view content) {
  const fs::path temporary = fmt::format("{}.{}.partial", path.string(), getpid());
  write_all(temporary, O_TRUNC, content);
  fs::rename(temporary, path);
}

void append_to_file(const fs::path& path, std::string_view content) { write_all(path, O_APPEND, content); }

void remove_tree(const fs::path& path) {
  std::error_code error;
  fs::remove_all(path, error);
  if (!error || !fs::is_directory(fs::symlink_status(path, error))) return;
  fs::permissions(path, fs::perms::owner_all, fs::perm_options::add, error);
  for (const auto& entry : fs::directory_iterator(path, error)) remove_tree(entry.path());
  fs::remove(path, error);
}

bool is_within(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_normal().lexically_relative(folder.lexically_normal());
  return !relative.empty() && *relative.begin() != "..";
}

bool is_within_any(const fs::path& path, const std::vector<fs::path>& folders) {
  return std::ranges::any_of(folders, [&](const fs::path& folder) { return is_within(path, folder); });
}

fs::path resolved(const fs::path& path) {
  std::error_code unreadable;
  const fs::path canonical = fs::weakly_canonical(path, unreadable);
  const fs::path found = unreadable ? path.lexically_normal() : canonical;
  return found.has_filename() ? found : found.parent_path();
}

std::string tail_of_file(const fs::path& path, std::uintmax_t most) {
  std::error_code absent;
  const std::uintmax_t size = fs::file_size(path, absent);
  return absent ? "" : read_file_if_exists(path, size > most ? size - most : 0).value_or("");
}

std::string size_and_time(const fs::path& path) {
  std::error_code error;
  const auto time = fs::last_write_time(path, error).time_since_epoch().count();
  return error ? "absent"
               : fmt::format("{} {}", fs::is_regular_file(path) ? fs::file_size(path, error) : 0, time);
}

fs::path expand_home(const std::string& path) {
  const char* home = std::getenv("HOME");
  return home != nullptr && (path == "~" || path.starts_with("~/")) ? home + path.substr(1) : path;
}

Descriptor::Descriptor(const fs::path& path, int flags)
    : number_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (number_ < 0) throw Failure(fmt::format("cannot open {}: {}", path.string(), std::strerror(errno)));
}

fs::path Descriptor::path() const { return fmt::format("/proc/self/fd/{}", number_); }

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

FileLock::FileLock(const fs::path& path) : file_(path, O_RDWR | O_CREAT) {}

bool FileLock::try_lock() { return took(file_, LOCK_EX); }

void FileLock::lock() {
  while (!try_lock()) pause_for(0.05);
}

void FileLock::share() {
  while (!took(file_, LOCK_SH)) pause_for(0.05);
}

bool is_locked(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file.number() >= 0 && !took(file, LOCK_SH);
}

}  // namespace membisect
