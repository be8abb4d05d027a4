#include "harness/execution/worker/survey.hpp"

#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "harness/execution/containers/engine.hpp"
#include "harness/util/digest.hpp"
#include "harness/util/installation.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// What follows the label in a file of `label: value` or `label="value"` lines.
std::string value_after(const fs::path& file, std::string_view label) {
  const std::string text = try_read_file(file).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    if (!line.starts_with(label)) continue;
    std::string value(trimmed(line.substr(line.find_first_of(":=") + 1)));
    std::erase(value, '"');
    return value;
  }
  return "unknown";
}

/// Declared data by the sizes and times of its first two levels; walking millions of files would outlast a
/// trial.
std::string data_stamp(const fs::path& data) {
  std::set<std::string> stamps{size_and_time(data)};
  std::error_code error;
  for (fs::recursive_directory_iterator entry(data, fs::directory_options::skip_permission_denied, error),
       end;
       entry != end && stamps.size() < 10'000; entry.increment(error)) {
    if (entry.depth() > 0) entry.disable_recursion_pending();
    stamps.insert(entry->path().string() + size_and_time(entry->path()));
  }
  return fmt::format("{}", fmt::join(stamps, "\n"));
}

}  // namespace

Origin origin_of(const Runner& runner) {
  utsname system{};
  uname(&system);
  return {
      runner.name, system.nodename,
      fmt::format("{} x {}, {}", sysconf(_SC_NPROCESSORS_ONLN), value_after("/proc/cpuinfo", "model name"),
                  value_after("/etc/os-release", "PRETTY_NAME"))};
}

Survey survey_for(const Job& job) {
  Survey survey{
      .origin = origin_of(job.runner),
      .machine = this_machine(),
      .engine = find_engine(job.runner.container, ""),
      .has_scheduler = job.runner.has_scheduler() &&
                       find_in_path(std::string(job.runner.info().scheduler), environment_variable("PATH")),
      .free_disk = static_cast<Bytes>(fs::space(cache_folder()).available)};
  for (const fs::path& data : job.workload.data) {
    std::error_code unreadable;
    if (!fs::exists(data, unreadable)) survey.missing_data = data;
    survey.data_stamp += digest(data_stamp(data));
  }
  return survey;
}

}  // namespace membisect
