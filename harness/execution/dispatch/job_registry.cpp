#include "harness/execution/dispatch/job_registry.hpp"

#include <fmt/format.h>

#include "harness/util/digest.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

constexpr std::string_view header = "membisect-job 1";

}  // namespace

void JobRegistry::open(Ticket& ticket) const {
  fs::create_directories(folder_);
  ticket.name = random_name();
  ticket.held = std::make_shared<FileLock>(folder_ / ticket.name);
  ticket.held->lock();
  const auto time = std::chrono::file_clock::to_sys(ticket.files_as_of).time_since_epoch();
  append_to_file(folder_ / ticket.name,
                 fmt::format("{}\n{}\n{}\n{}\n{}\n", header, ticket.runner, ticket.purpose, ticket.workload,
                             std::chrono::nanoseconds(time).count()));
}

std::vector<Ticket> JobRegistry::abandoned() const {
  std::vector<Ticket> tickets;
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(folder_, absent)) {
    const std::string text = try_read_file(entry.path()).value_or("");
    const auto lines = split(text, '\n');
    if (lines.size() != 6 || lines[0] != header) continue;
    auto held = std::make_shared<FileLock>(entry.path());
    if (!held->try_lock()) continue;
    // Its owner closed it meanwhile, and locking has made the file anew.
    if (fs::file_size(entry.path(), absent) != text.size()) {
      fs::remove(entry.path(), absent);
      continue;
    }
    const std::chrono::sys_time<std::chrono::nanoseconds> time{
        std::chrono::nanoseconds(std::strtoll(lines[4].data(), nullptr, 10))};
    tickets.push_back({entry.path().filename(), std::string(lines[1]), std::string(lines[2]),
                       std::string(lines[3]), std::chrono::file_clock::from_sys(time), held});
  }
  return tickets;
}

void JobRegistry::close(const Ticket& ticket) const {
  std::error_code gone;
  fs::remove(folder_ / ticket.name, gone);
}

}  // namespace membisect
