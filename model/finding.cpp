#include "model/finding.hpp"

#include <fmt/format.h>

namespace membisect {

std::string_view name_of(Metric metric) {
  return std::array{"cpu.tensors", "host.heap", "host.pss"}.at(static_cast<std::size_t>(metric));
}

std::string_view name_of(Kind kind) { return std::array{"leak", "peak"}.at(static_cast<std::size_t>(kind)); }

std::string_view name_of(Shape shape) {
  return std::array{"linear", "plateau", "jump"}.at(static_cast<std::size_t>(shape));
}

std::string describe(const Finding& finding) {
  std::string text;
  if (finding.kind == Kind::peak) {
    text = fmt::format("peak higher by {}", format_size(finding.bytes));
  } else if (finding.bytes_per_step) {
    text = fmt::format("leak of {} per step", format_size(*finding.bytes_per_step));
  } else {
    text = fmt::format("{} of {}", finding.shape == Shape::jump ? "one-off rise" : "levelled-off rise",
                       format_size(finding.bytes));
  }
  text += fmt::format(" in {}", name_of(finding.metric));
  if (finding.rank) text += fmt::format(", rank {}", *finding.rank);
  if (finding.process == "worker") text += ", in a worker process";
  return text;
}

}  // namespace membisect
