#include "harness/execution/trial/shared_memory.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <iterator>
#include <map>
#include <sstream>

#include "harness/util/files.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

constexpr Bytes block_size = 512;

fs::path folder_of(pid_t pid) { return "/proc/" + std::to_string(pid); }

struct stat status_of(const fs::path& path) {
  struct stat status {};
  stat(path.c_str(), &status);
  return status;
}

/// What is listed may be gone a moment later.
template <typename Iterator>
void for_each_in(const fs::path& folder, const auto& visit) {
  std::error_code gone;
  for (Iterator at(folder, gone), end; at != end; at.increment(gone)) visit(at->path());
}

Bytes in_memfds(const std::vector<pid_t>& processes) {
  std::map<ino_t, Bytes> files;
  for (const pid_t pid : processes) {
    for_each_in<fs::directory_iterator>(folder_of(pid) / "fd", [&](const fs::path& link) {
      std::error_code closed;
      if (!fs::read_symlink(link, closed).native().starts_with("/memfd:")) return;
      const auto status = status_of(link);
      files[status.st_ino] = status.st_blocks * block_size;
    });
  }
  Bytes sum = 0;
  for (const auto& [inode, bytes] : files) sum += bytes;
  return sum;
}

Bytes in_segments_of(const std::set<pid_t>& creators) {
  constexpr std::size_t creator = 4;
  constexpr std::size_t resident = 14;
  const std::string table = try_read_file("/proc/sysvipc/shm").value_or("");
  Bytes sum = 0;
  for (const std::string_view line : split(table, '\n')) {
    std::istringstream row{std::string(line)};
    const std::vector<Bytes> columns{std::istream_iterator<Bytes>(row), {}};
    if (columns.size() > resident && creators.contains(static_cast<pid_t>(columns[creator])))
      sum += columns[resident];
  }
  return sum;
}

fs::path copies_named_by(pid_t pid) {
  constexpr std::string_view name = "MEMBISECT_SHARED_MEMORY=";
  const std::string variables = try_read_file(folder_of(pid) / "environ").value_or("");
  for (const std::string_view variable : split(variables, '\0')) {
    if (variable.starts_with(name)) return variable.substr(name.size());
  }
  return {};
}

}  // namespace

Bytes SharedMemory::in_files(const std::vector<pid_t>& processes) {
  const fs::path common = "/dev/shm";
  for (const pid_t pid : processes) {
    const fs::path own = folder_of(pid) / "root/dev/shm";
    std::error_code gone;
    const auto space = fs::space(own, gone);
    if (!gone && status_of(own).st_dev != status_of(common).st_dev)
      return static_cast<Bytes>(space.capacity - space.free);
    if (copies_.empty()) copies_ = copies_named_by(pid);
  }
  Bytes sum = 0;
  const auto add_if_new = [&](const fs::path& file) {
    std::error_code gone;
    const auto status = status_of(file);
    if (status.st_uid == geteuid() && fs::last_write_time(file, gone) >= began_)
      sum += status.st_blocks * block_size;
  };
  if (copies_.empty()) {
    for_each_in<fs::directory_iterator>(common, add_if_new);
  } else {
    for_each_in<fs::recursive_directory_iterator>(copies_, add_if_new);
  }
  return sum;
}

Bytes SharedMemory::measure(const std::vector<pid_t>& processes) {
  seen_.insert(processes.begin(), processes.end());
  return in_files(processes) + in_memfds(processes) + in_segments_of(seen_);
}

}  // namespace membisect
