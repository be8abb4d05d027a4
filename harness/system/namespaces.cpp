#include "harness/system/namespaces.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <mntent.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

namespace membisect {
namespace {

bool has_own_mounts = false;
bool has_own_users = false;

bool write_setting(const char* path, const std::string& text) {
  const int file = open(path, O_WRONLY | O_CLOEXEC);
  const bool written = file >= 0 && write(file, text.data(), text.size()) == std::ssize(text);
  close(file);
  return written;
}

bool enter_user_namespace() {
  const std::string user = std::to_string(geteuid());
  const std::string group = std::to_string(getegid());
  has_own_users = true;
  return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_setting("/proc/self/setgroups", "deny") &&
         write_setting("/proc/self/uid_map", user + " " + user + " 1") &&
         write_setting("/proc/self/gid_map", group + " " + group + " 1");
}

bool take_own_mounts() {
  has_own_mounts = has_own_mounts || ((unshare(CLONE_NEWNS) == 0 || enter_user_namespace()) &&
                                      mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0);
  return has_own_mounts;
}

/// A path that stays valid when its folder is covered, and has no comma or colon to be read as a separator.
std::string by_descriptor(const char* path) {
  return "/proc/self/fd/" + std::to_string(open(path, O_PATH | O_CLOEXEC));
}

std::vector<std::string> mount_points() {
  std::vector<std::string> points;
  FILE* table = setmntent("/proc/self/mounts", "r");
  while (const mntent* entry = table == nullptr ? nullptr : getmntent(table)) {
    if (std::strcmp(entry->mnt_type, "autofs") != 0) points.emplace_back(entry->mnt_dir);
  }
  if (table != nullptr) endmntent(table);
  return points;
}

/// The flags that it has must be named again, or a user may not change it.
bool remount(const char* point, unsigned long access) {
  struct statvfs now {};
  if (statvfs(point, &now) != 0) return false;
  const unsigned long kept = now.f_flag & (ST_NOSUID | ST_NODEV | ST_NOEXEC);
  return mount(nullptr, point, nullptr, MS_REMOUNT | MS_BIND | kept | access, nullptr) == 0;
}

/// Ranks still meet on this machine's own address.
bool raise_loopback() {
  ifreq request{};
  std::strcpy(request.ifr_name, "lo");
  request.ifr_flags = IFF_UP | IFF_LOOPBACK;
  return ioctl(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), SIOCSIFFLAGS, &request) == 0;
}

}  // namespace

bool mount_overlay(const char* folder, const char* upper, const char* work) {
  if (!take_own_mounts()) return false;
  const std::string options = "lowerdir=" + by_descriptor(folder) + ",upperdir=" + by_descriptor(upper) +
                              ",workdir=" + by_descriptor(work) + (has_own_users ? ",userxattr" : "");
  return mount("overlay", folder, "overlay", 0, options.c_str()) == 0;
}

bool confine_to(const char* scratch, const char* overlaid) {
  std::error_code gone;
  const std::string here = std::filesystem::current_path(gone);
  if (!take_own_mounts() || unshare(CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWIPC) != 0 || !raise_loopback())
    return false;
  const std::string writable = by_descriptor(scratch);
  std::vector<std::string> points = mount_points();
  for (const std::string& point : points) {
    // What cannot be reached, or lies under another mount, cannot be written to either.
    if (!remount(point.c_str(), MS_RDONLY) && errno != EACCES && errno != ENOENT && errno != EINVAL)
      return false;
  }
  if (points.empty() || mount("tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, nullptr) != 0) return false;
  // Many programs name a file in /tmp. An overlay would hide the mounts in it, and few can be stacked.
  if (overlaid != nullptr) points.emplace_back(overlaid);
  const auto is_in_tmp = [](const std::string& point) { return point.starts_with("/tmp/"); };
  if (std::ranges::none_of(points, is_in_tmp) && mkdir("/dev/shm/.tmp", 01777) == 0 &&
      mkdir("/dev/shm/.work", 0700) == 0)
    mount_overlay("/tmp", "/dev/shm/.tmp", "/dev/shm/.work");
  std::filesystem::create_directories(scratch, gone);
  return mount(writable.c_str(), scratch, nullptr, MS_BIND, nullptr) == 0 && remount(scratch, 0) &&
         prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN) == 0 && chdir(here.c_str()) == 0;
}

void become_init() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The warden keeps the /proc that it has. Inside some containers no other can be mounted.
  if (unshare(CLONE_NEWNS) == 0) mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr);
  const pid_t command = fork();
  if (command == 0) return;
  int status = W_EXITCODE(127, 0);
  while (command > 0 && wait(&status) != command) continue;
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

}  // namespace membisect
