// supervisor PARENT_PID [--trusting] [--preload LIBRARIES]
//        [--isolate SCRATCH [--real PATH]... [--likely PATH]... [--no-mounts] [--confine]] -- COMMAND...
//
// Runs a command and sees to it that nothing the command starts outlives it, or outlives membisect. A process
// group is not enough: a child can leave it, and nobody signals it when membisect is killed. The supervisor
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
#include <optional>
#include <string>
#include <string_view>

#include "harness/execution/isolation/isolate.hpp"
#include "harness/util/process_tree.hpp"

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

struct Options {
  bool is_trusting = false;
  const char* preload = nullptr;
  membisect::Isolation isolation;
  char** command = nullptr;
};

Options options_in(int count, char** words) {
  Options options;
  for (int at = 2; at + 1 < count && options.command == nullptr; ++at) {
    const std::string_view word = words[at];
    if (word == "--") options.command = words + at + 1;
    if (word == "--trusting") options.is_trusting = true;
    if (word == "--preload") options.preload = words[++at];
    if (word == "--isolate") options.isolation.scratch = words[++at];
    if (word == "--real") options.isolation.real.emplace_back(words[++at]);
    if (word == "--likely") options.isolation.likely.emplace_back(words[++at]);
    if (word == "--no-mounts") options.isolation.may_mount = false;
    if (word == "--confine") options.isolation.is_confined = true;
  }
  return options;
}

/// Returns the command's status, as waitpid gives it.
int supervise(const Options& options, const std::string& parent) {
  sigset_t awaited;
  sigset_t original;
  sigemptyset(&awaited);
  for (const int number : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) sigaddset(&awaited, number);
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &awaited, &original);
  std::optional<membisect::IsolatedView> view;
  if (!options.isolation.scratch.empty()) view.emplace(options.isolation);
  if (!options.is_trusting) prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (std::to_string(getppid()) != parent) return W_EXITCODE(cannot_prepare, 0);

  Watch watch{fork()};
  if (watch.command == 0) {
    if (view && !view->enter()) {
      std::perror("membisect: cannot keep the program from writing to real files");
      _exit(cannot_prepare);
    }
    if (options.preload != nullptr) setenv("LD_PRELOAD", options.preload, 1);
    setpgid(0, 0);
    sigprocmask(SIG_SETMASK, &original, nullptr);
    execvp(options.command[0], options.command);
  }
  if (watch.command <= 0) std::perror((std::string("membisect: cannot start ") + options.command[0]).c_str());
  if (watch.command == 0) _exit(cannot_start);
  if (watch.command < 0) return W_EXITCODE(cannot_start, 0);
  while (!watch.command_ended) {
    const int received = sigwaitinfo(&awaited, nullptr);
    if (received != SIGCHLD && received != -1) break;
    watch.reap();
  }
  if (options.is_trusting) watch.wait_for_clean_up();
  watch.end_all();
  return watch.status;
}

}  // namespace

int main(int count, char** words) {
  const Options options = options_in(count, words);
  if (options.command == nullptr) {
    std::fputs("this program is part of membisect, and not for running by hand\n", stderr);
    return cannot_prepare;
  }
  try {
    return end_like(supervise(options, words[1]));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "membisect: %s\n", error.what());
    return cannot_prepare;
  }
}
