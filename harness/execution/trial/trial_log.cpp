#include "harness/execution/trial/trial_log.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "model/text.hpp"
#include "model/units.hpp"

namespace membisect {
namespace {

// With the line between them, they fit into what a worker sends back.
constexpr Bytes log_head = mib;
constexpr Bytes log_end = 14 * mib;

Bytes middle_of(const Descriptor& log) { return lseek(log.number(), 0, SEEK_END) - log_head - log_end; }

}  // namespace

TrialLog::TrialLog(fs::path path) : path_(std::move(path)), file_(path_, O_WRONLY | O_CREAT | O_APPEND) {}

void TrialLog::hollow_out() const {
  // A hole moves nothing, so no line that is being written gets lost.
  if (const Bytes middle = middle_of(file_); middle > 0)
    fallocate(file_.number(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, log_head, middle);
}

void TrialLog::close_up() const {
  const Bytes middle = middle_of(file_);
  if (middle <= 0) return;
  const std::string end = tail_of_file(path_, log_end);
  // In place, as a container has this very file mounted.
  fs::resize_file(path_, log_head);
  append_to_file(path_,
                 fmt::format("\n[membisect: {} of output left out here]\n", format_size(middle)) + end);
}

std::string telling_lines_of(std::string log) {
  constexpr std::size_t most_lines = 12;
  constexpr std::size_t longest_line = 700;
  std::ranges::replace(log, '\r', '\n');
  const bool has_footer = contains(log, "ChildFailedError");
  std::string kept;
  bool is_own_frame = false;
  for (const std::string_view line : split(log, '\n')) {
    const bool is_launchers = contains(line, "Sending process ") || contains(line, "failed (exitcode: ");
    if (has_footer && is_launchers && contains(line, "elastic") && !trimmed(kept).empty()) break;
    // Each rank's lines begin with its number.
    const std::string_view text =
        line.starts_with("[rank") ? line.substr(std::min(line.find(' ') + 1, line.size())) : line;
    if (!text.starts_with("    "))
      is_own_frame = text.starts_with("  File ") && contains(text, "lib/membisect/agent/");
    if (!is_own_frame) kept += std::string(line.substr(0, longest_line)) + "\n";
  }
  return last_lines(kept, most_lines);
}

}  // namespace membisect
