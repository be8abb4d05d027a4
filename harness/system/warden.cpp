// warden PARENT_PID [--trusting] [--confine SCRATCH] [--overlay FOLDER UPPER WORK] [--preload LIBRARIES]
//        -- [COMMAND...]
//
// Runs a command and sees to it that nothing the command starts outlives it, or outlives membisect. A process
// group is not enough: a child can leave it, and nobody signals it when membisect is killed. The warden
// adopts every orphan, and the kernel tells it when its parent dies. It ends the way the command ended.
//
// With --trusting it only passes its own end on to the command, which has things to undo.

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "harness/system/namespaces.hpp"
#include "harness/system/process_tree.hpp"

namespace {

constexpr int cannot_prepare = 126;
constexpr int cannot_start = 127;

struct Watch {
  pid_t command = 0;
  int status = 0;
  bool command_ended = false;

  /// Collects those that have ended; false when no child is left.
  bool reap() {
    int child_status = 0;
    pid_t child = 0;
    while ((child = waitpid(-1, &child_status, WNOHANG)) > 0) {
      if (child == command) status = child_status, command_ended = true;
    }
    return child == 0;
  }

  void wait_for_clean_up() {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    if (!command_ended) kill(command, SIGTERM);
    while (reap()) {
      if (std::chrono::steady_clock::now() > deadline) kill(-command, SIGKILL);
      usleep(5000);
    }
  }

  /// Asks first, so that programs can remove their shared memory and temporary files.
  void end_all() {
    if (!reap()) return;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
    for (const pid_t process : membisect::descendants_of(getpid())) kill(process, SIGTERM);
    while (reap()) {
      if (std::chrono::steady_clock::now() > deadline) {
        for (const pid_t process : membisect::descendants_of(getpid())) kill(process, SIGKILL);
      }
      usleep(5000);
    }
  }
};

int end_like(int status) {
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  sigset_t none;
  sigemptyset(&none);
  std::signal(WTERMSIG(status), SIG_DFL);
  raise(WTERMSIG(status));
  sigprocmask(SIG_SETMASK, &none, nullptr);
  return 128 + WTERMSIG(status);
}

}  // namespace

int main(int count, char** arguments) {
  int next = 2;
  const auto at = [&](std::string_view option, int values) {
    return next + values < count && arguments[next] == option;
  };
  const bool is_trusting = at("--trusting", 0);
  if (is_trusting) ++next;
  const bool is_confined = at("--confine", 1);
  if (is_confined) {
    next += 2;
    if (!membisect::confine_to(arguments[next - 1], at("--overlay", 3) ? arguments[next + 1] : nullptr)) {
      std::perror(nullptr);
      return cannot_prepare;
    }
  }
  if (at("--overlay", 3)) {
    if (!membisect::mount_overlay(arguments[next + 1], arguments[next + 2], arguments[next + 3]) ||
        chdir(arguments[next + 1]) != 0) {
      std::perror("membisect: cannot mount an overlay on the working folder");
      return cannot_prepare;
    }
    next += 4;
  }
  if (at("--preload", 1)) {
    setenv("LD_PRELOAD", arguments[next + 1], 1);
    next += 2;
  }
  if (!at("--", 0)) {
    std::fputs("warden is part of membisect, and not for running by hand\n", stderr);
    return cannot_prepare;
  }
  if (++next == count) return 0;

  sigset_t awaited;
  sigset_t original;
  sigemptyset(&awaited);
  for (const int number : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) sigaddset(&awaited, number);
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &awaited, &original);
  if (!is_trusting) prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (std::to_string(getppid()) != arguments[1]) return cannot_prepare;

  Watch watch{fork()};
  if (watch.command == 0) {
    if (is_confined) membisect::become_init();
    setpgid(0, 0);
    sigprocmask(SIG_SETMASK, &original, nullptr);
    execvp(arguments[next], arguments + next);
  }
  if (watch.command <= 0) {
    std::perror((std::string("membisect: cannot start ") + arguments[next]).c_str());
    return cannot_start;
  }
  while (!watch.command_ended) {
    const int received = sigwaitinfo(&awaited, nullptr);
    if (received != SIGCHLD && received != -1) break;
    watch.reap();
  }
  if (is_trusting) watch.wait_for_clean_up();
  watch.end_all();
  return end_like(watch.status);
}
