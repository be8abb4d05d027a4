#include "reports/matrix/trend.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace membisect {
namespace {

/// From nights and bytes to tenths of a pixel, so that the paths hold only short whole numbers.
struct Frame {
  long left, right, top, bottom;
  std::size_t cell_runs;
  Bytes low = std::numeric_limits<Bytes>::max();
  Bytes high = 0;

  void include(Bytes bytes) { low = std::min(low, bytes), high = std::max(high, bytes); }

  [[nodiscard]] long x(std::size_t cell_run) const {
    return cell_runs < 2
               ? right
               : left + (right - left) * static_cast<long>(cell_run) / static_cast<long>(cell_runs - 1);
  }

  [[nodiscard]] long y(Bytes bytes) const {
    const double share =
        high > low ? static_cast<double>(bytes - low) / static_cast<double>(high - low) : 0.5;
    return bottom - std::lround(share * static_cast<double>(bottom - top));
  }
};

/// The line breaks where a night has no figure, and a night that stands alone is a dot.
std::string line_through(const CellReport& cell, Metric metric, const Frame& frame) {
  std::string path;
  bool is_drawing = false;
  for (std::size_t at = 0; at < cell.cell_runs.size(); ++at) {
    const auto peak = cell.cell_runs[at].is_measured() ? cell.cell_runs[at].peak(metric) : std::nullopt;
    if (peak) {
      fmt::format_to(std::back_inserter(path), FMT_COMPILE("{}{} {}{}"), is_drawing ? 'L' : 'M', frame.x(at),
                     frame.y(*peak), is_drawing ? "" : "h0");
    }
    is_drawing = peak.has_value();
  }
  return fmt::format(R"(<path class="line" d="{}"/>)", path);
}

std::string marks_on(const CellReport& cell, Metric metric, const Frame& frame) {
  std::map<std::string_view, std::string> dots;
  for (std::size_t at = 0; at < cell.cell_runs.size(); ++at) {
    const Status status = cell.cell_state.statuses[at];
    if (status == Status::passed) continue;
    const auto peak = cell.cell_runs[at].is_measured() ? cell.cell_runs[at].peak(metric) : std::nullopt;
    dots[name_of(status)] += fmt::format("M{} {}h0", frame.x(at), peak ? frame.y(*peak) : frame.bottom + 40);
  }
  std::string marks;
  for (const auto& [status, path] : dots)
    marks += fmt::format(R"(<path class="dot {}" d="{}"/>)", status, path);
  return marks;
}

std::string axes_of(const CellReport& cell, Metric metric, const Frame& frame) {
  const auto label = [](long x, long y, const char* anchor, std::string_view text) {
    return fmt::format(R"(<text x="{}" y="{}" text-anchor="{}">{}</text>)", x, y, anchor, text);
  };
  std::string text = label(frame.left, 130, "start", name_of(metric)) +
                     label(frame.left - 90, frame.y(frame.high) + 40, "end", format_size(frame.high)) +
                     label(frame.right, frame.bottom + 210, "end", cell.cell_runs.back().day());
  if (frame.low < frame.high)
    text += label(frame.left - 90, frame.bottom + 40, "end", format_size(frame.low));
  if (frame.cell_runs > 1)
    text += label(frame.left, frame.bottom + 210, "start", cell.cell_runs.front().day());
  return text;
}

}  // namespace

std::vector<Metric> metrics_to_plot(const CellReport& cell) {
  std::vector<Metric> metrics;
  for (const Metric metric : all_metrics) {
    if (std::ranges::any_of(cell.cell_runs, [&](const CellRun& cell_run) {
          return cell_run.is_measured() && cell_run.peak(metric) > 0;
        }))
      metrics.push_back(metric);
  }
  if (const auto& regression = cell.cell_state.regression; regression && regression->excess.harm != Harm::oom)
    std::ranges::stable_partition(metrics,
                                  [&](Metric metric) { return metric == regression->excess.metric; });
  return metrics;
}

std::string trend_picture(const CellReport& cell, Metric metric, TrendSize size) {
  const bool has_axes = size == TrendSize::with_axes;
  Frame frame = has_axes ? Frame{760, 3700, 240, 1200, cell.cell_runs.size()}
                         : Frame{40, 1260, 40, 260, cell.cell_runs.size()};
  for (const CellRun& cell_run : cell.cell_runs) {
    if (const auto peak = cell_run.peak(metric); peak && cell_run.is_measured()) frame.include(*peak);
  }
  const CellState& cell_state = cell.cell_state;
  std::string body;
  if (const auto limit = cell_state.trial_spec.find(metric); limit != cell_state.trial_spec.end()) {
    frame.include(limit->second);
    for (const auto& [kind, bytes] : {std::pair("level", *cell.cell_runs[*cell_state.baseline].peak(metric)),
                                      std::pair("limit", limit->second)})
      body +=
          fmt::format(R"(<path class="{}" d="M{} {}H{}"/>)", kind, frame.left, frame.y(bytes), frame.right);
  }
  body += line_through(cell, metric, frame) + marks_on(cell, metric, frame) +
          (has_axes ? axes_of(cell, metric, frame) : "");
  const long width = frame.right + 40;
  const long height = frame.bottom + (has_axes ? 260 : 80);
  return fmt::format(
      R"(<svg width="{}" height="{}" viewBox="0 0 {} {}" role="img" aria-label="{} by night">{}</svg>)",
      width / 10, height / 10, width, height, name_of(metric), body);
}

}  // namespace membisect
