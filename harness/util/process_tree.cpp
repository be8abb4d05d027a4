#include "harness/util/process_tree.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <map>

namespace membisect {
namespace {

pid_t parent_of(const std::filesystem::path& process) {
  const int file = open((process / "stat").c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  std::array<char, 160> text{};
  const ssize_t size = read(file, text.data(), text.size() - 1);
  close(file);
  // "pid (name) state parent ...", where the name may hold anything.
  const char* name_end = size > 0 ? std::strrchr(text.data(), ')') : nullptr;
  return name_end == nullptr ? 0 : static_cast<pid_t>(std::strtol(name_end + 3, nullptr, 10));
}

}  // namespace

std::vector<pid_t> descendants_of(pid_t ancestor) {
  std::multimap<pid_t, pid_t> children;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; entry != end; entry.increment(error)) {
    const auto pid = static_cast<pid_t>(std::strtol(entry->path().filename().c_str(), nullptr, 10));
    if (pid > 0) children.emplace(parent_of(entry->path()), pid);
  }
  std::vector<pid_t> found{ancestor};
  for (std::size_t next = 0; next < found.size(); ++next) {
    const auto [first, last] = children.equal_range(found[next]);
    for (auto child = first; child != last; ++child) found.push_back(child->second);
    children.erase(first, last);
  }
  found.erase(found.begin());
  return found;
}

}  // namespace membisect
