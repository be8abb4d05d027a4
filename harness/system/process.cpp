#include "harness/system/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <utility>  // first: Boost 1.81 uses std::exchange without it

#include <boost/asio/io_context.hpp>
#include <boost/process/v2.hpp>

#include "harness/system/installation.hpp"
#include "harness/system/interrupt.hpp"
#include "model/errors.hpp"

namespace membisect {
namespace {

namespace bp = boost::process::v2;

/// A Boost.Process initialiser for what the child does between fork and exec.
struct ChildSetup {
  const char* const* environment;
  const char* folder;
  std::array<int, 3> streams;

  bp::error_code on_exec_setup(bp::posix::default_launcher& launcher,
                               const bp::filesystem::path& /*executable*/,
                               const char* const*& /*arguments*/) const {
    launcher.env = environment;
    bool ready = setsid() >= 0 && (*folder == '\0' || chdir(folder) == 0);
    for (int stream = 0; stream < 3; ++stream) ready = ready && dup2(streams.at(stream), stream) >= 0;
    return ready ? bp::error_code() : bp::error_code(errno, bp::system_category());
  }
};

std::vector<std::string> warden_arguments(const Command& command) {
  std::vector<std::string> arguments{std::to_string(getpid())};
  if (const auto& overlay = command.overlay) {
    arguments.insert(arguments.end(), {"--overlay", overlay->folder, overlay->upper, overlay->work});
  }
  if (!command.preload.empty()) arguments.insert(arguments.end(), {"--preload", command.preload});
  arguments.emplace_back("--");
  arguments.insert(arguments.end(), command.arguments.begin(), command.arguments.end());
  return arguments;
}

bp::process start(boost::asio::io_context& context, const Command& command, int output, int errors) {
  std::vector<std::string> variables;
  for (const auto& [name, value] : command.environment)
    variables.push_back(fmt::format("{}={}", name, value));
  std::vector<const char*> environment(variables.size() + 1);
  std::ranges::transform(variables, environment.begin(), &std::string::c_str);
  const Descriptor no_input("/dev/null", O_RDONLY);
  ChildSetup setup{environment.data(), command.folder.c_str(), {no_input.number(), output, errors}};
  try {
    return bp::process(context.get_executor(), support_file("warden").string(), warden_arguments(command),
                       setup);
  } catch (const boost::system::system_error& error) {
    throw Failure("cannot start a process: " + error.code().message());
  }
}

}  // namespace

Settings inherited_environment() {
  Settings settings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals != std::string_view::npos) settings.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return settings;
}

ExitStatus run_watched(const Command& command, const Descriptor& output, const Descriptor& errors,
                       const Watcher& watcher) {
  throw_if_interrupted();
  boost::asio::io_context context;
  bp::process warden = start(context, command, output.number(), errors.number());
  bool ended = false;
  warden.async_wait([&](const bp::error_code&, int) { ended = true; });
  const auto stop = [&] {
    if (!ended) kill(warden.id(), SIGTERM);
    context.run();
  };
  ExitStatus status;
  try {
    while (!ended && !status.stopped) {
      throw_if_interrupted();
      const auto pause = watcher(warden.id());
      status.stopped = !pause;
      if (pause)
        context.run_for(std::chrono::milliseconds(std::lround(1000 * std::clamp(*pause, 0.001, 0.1))));
    }
  } catch (...) {
    stop();
    throw;
  }
  stop();
  throw_if_interrupted();
  const int native = warden.native_exit_code();
  if (WIFSIGNALED(native)) status.signal = WTERMSIG(native);
  if (WIFEXITED(native)) status.code = WEXITSTATUS(native);
  return status;
}

Output run_captured(const Command& command, Seconds timeout) {
  const Descriptor out(memfd_create("stdout", MFD_CLOEXEC));
  const Descriptor errors(memfd_create("stderr", MFD_CLOEXEC));
  const Seconds deadline = monotonic_seconds() + timeout;
  const ExitStatus status = run_watched(command, out, errors, [&](pid_t) {
    return monotonic_seconds() < deadline ? std::optional(0.1) : std::nullopt;
  });
  const auto content = [](const Descriptor& file) {
    return read_file(fmt::format("/proc/self/fd/{}", file.number())).value_or("");
  };
  return {status, content(out),
          content(errors) + (status.stopped ? "\ntimed out after " + format_duration(timeout) : "")};
}

Seconds monotonic_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace membisect
