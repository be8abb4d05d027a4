#include "harness/execution/isolation/namespaces.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <string>

namespace membisect {
namespace {

bool write_setting(const char* path, const std::string& text) {
  const int file = open(path, O_WRONLY | O_CLOEXEC);
  const bool written = file >= 0 && write(file, text.data(), text.size()) == std::ssize(text);
  close(file);
  return written;
}

bool enter_user_namespace() {
  const std::string user = std::to_string(geteuid());
  const std::string group = std::to_string(getegid());
  return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_setting("/proc/self/setgroups", "deny") &&
         write_setting("/proc/self/uid_map", user + " " + user + " 1") &&
         write_setting("/proc/self/gid_map", group + " " + group + " 1");
}

bool unshare_mounts() {
  return (unshare(CLONE_NEWNS) == 0 || enter_user_namespace()) &&
         mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0;
}

/// Ranks still meet on this machine's own address.
bool raise_loopback() {
  ifreq request{};
  std::strcpy(request.ifr_name, "lo");
  request.ifr_flags = IFF_UP | IFF_LOOPBACK;
  return ioctl(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), SIOCSIFFLAGS, &request) == 0;
}

}  // namespace

bool take_own_mounts() {
  // A child tries first. Ubuntu lets a process into a user namespace that is of no use, and there is no way
  // back.
  const pid_t child = fork();
  if (child == 0) _exit(unshare_mounts() ? 0 : errno);
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) return false;
  errno = WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
  return errno == 0 && unshare_mounts();
}

bool has_own_users() {
  std::uint64_t inside = 0;
  std::uint64_t outside = 0;
  std::uint64_t count = UINT32_MAX;
  std::ifstream("/proc/self/uid_map") >> inside >> outside >> count;
  return count != UINT32_MAX;
}

bool confine() {
  return unshare(CLONE_NEWNET | CLONE_NEWPID | CLONE_NEWIPC) == 0 && raise_loopback() &&
         prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN) == 0;
}

void become_init() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // The supervisor keeps the /proc that it has. Inside some containers no other can be mounted.
  if (unshare(CLONE_NEWNS) == 0) mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr);
  const pid_t command = fork();
  if (command == 0) return;
  int status = W_EXITCODE(127, 0);
  while (command > 0 && wait(&status) != command) continue;
  _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

}  // namespace membisect
