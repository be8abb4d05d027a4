#include "harness/injected/probe/series_file.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "harness/injected/probe/files/kernel.hpp"

namespace membisect::probe {
namespace {

std::array<char, PATH_MAX> series_path;
std::atomic<bool> introduced{false};
std::int64_t own_pid = 0;
std::int64_t forked_from = 0;
Identity identity;

int open_unhooked(const char* path, int flags) {
  return static_cast<int>(kernel(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC));
}

class Line {
 public:
  explicit Line(const char* kind) { append_escaped(kind); }

  void add(std::int64_t number) {
    std::array<char, 24> digits{};
    snprintf(digits.data(), digits.size(), "%lld", static_cast<long long>(number));
    add(digits.data());
  }

  void add(const char* text) {
    put('\t');
    append_escaped(text);
  }

  /// The file is opened each time: a descriptor kept open could be closed by the program and reused.
  void write_out() {
    bytes_[size_++] = '\n';
    const int file = open_unhooked(series_path.data(), O_WRONLY | O_APPEND);
    if (file < 0) return;
    syscall(SYS_write, file, bytes_.data(), size_);
    syscall(SYS_close, file);
  }

 private:
  void put(char byte) {
    if (size_ + 1 < bytes_.size()) bytes_[size_++] = byte;
  }

  void append_escaped(const char* text) {
    for (; *text != '\0'; ++text) {
      if (*text == '\\' || *text == '\t' || *text == '\n') put('\\');
      if (*text == '\t') {
        put('t');
      } else {
        put(*text == '\n' ? 'n' : *text);
      }
    }
  }

  std::array<char, 2048> bytes_{};
  std::size_t size_ = 0;
};

void introduce_process() {
  Line line("process");
  line.add(own_pid);
  line.add(forked_from);
  line.add(identity.rank);
  line.add(identity.is_worker ? 1 : 0);
  line.write_out();
}

}  // namespace

bool open_series() {
  const char* path = getenv("MEMBISECT_SERIES");
  if (path == nullptr || strlen(path) >= series_path.size()) return false;
  memcpy(series_path.data(), path, strlen(path) + 1);
  own_pid = getpid();
  const char* rank = getenv("RANK");
  if (rank != nullptr && *rank >= '0' && *rank <= '9') identity.rank = next_number(rank);
  return true;
}

void restart_series_after_fork() {
  forked_from = own_pid;
  own_pid = getpid();
  identity.is_worker = true;
  introduced = false;
}

Identity own_identity() { return identity; }

void set_identity(const Identity& changed) {
  identity = changed;
  record("identity", {identity.rank, identity.is_worker ? 1 : 0});
}

void record(const char* kind, std::initializer_list<std::int64_t> numbers,
            std::initializer_list<const char*> texts) {
  if (own_pid == 0) return;
  const int saved_errno = errno;
  if (!introduced.exchange(true)) introduce_process();
  Line line(kind);
  line.add(own_pid);
  for (const std::int64_t number : numbers) line.add(number);
  for (const char* text : texts) line.add(text);
  line.write_out();
  errno = saved_errno;
}

bool read_small_file(const char* path, char* buffer, std::size_t capacity) {
  const int file = open_unhooked(path, O_RDONLY);
  if (file < 0) return false;
  const long size = syscall(SYS_read, file, buffer, capacity - 1);
  syscall(SYS_close, file);
  buffer[size > 0 ? size : 0] = '\0';
  return size > 0;
}

std::int64_t next_number(const char*& text) {
  const auto is_digit = [](char byte) { return byte >= '0' && byte <= '9'; };
  while (*text != '\0' && !is_digit(*text)) ++text;
  std::int64_t number = 0;
  // Python's allocator statistics group digits with commas.
  for (; is_digit(*text) || *text == ','; ++text) {
    if (*text != ',') number = number * 10 + (*text - '0');
  }
  return number;
}

std::int64_t monotonic_nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace membisect::probe
