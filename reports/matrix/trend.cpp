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
  std::size_t nights;
  Bytes low = std::numeric_limits<Bytes>::max();
  Bytes high = 0;

  void include(Bytes bytes) { low = std::min(low, bytes), high = std::max(high, bytes); }

  [[nodiscard]] long x(std::size_t night) const {
    return nights < 2 ? right
                      : left + (right - left) * static_cast<long>(night) / static_cast<long>(nights - 1);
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
  for (std::size_t at = 0; at < cell.nights.size(); ++at) {
    const auto peak = cell.nights[at].is_measured() ? cell.nights[at].peak(metric) : std::nullopt;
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
  for (std::size_t at = 0; at < cell.nights.size(); ++at) {
    const Status status = cell.standing.statuses[at];
    if (status == Status::passed) continue;
    const auto peak = cell.nights[at].is_measured() ? cell.nights[at].peak(metric) : std::nullopt;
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
                     label(frame.right, frame.bottom + 210, "end", cell.nights.back().day());
  if (frame.low < frame.high)
    text += label(frame.left - 90, frame.bottom + 40, "end", format_size(frame.low));
  if (frame.nights > 1) text += label(frame.left, frame.bottom + 210, "start", cell.nights.front().day());
  return text;
}

}  // namespace

std::vector<Metric> metrics_to_plot(const CellReport& cell) {
  std::vector<Metric> metrics;
  for (const Metric metric : all_metrics) {
    if (std::ranges::any_of(
            cell.nights, [&](const Night& night) { return night.is_measured() && night.peak(metric) > 0; }))
      metrics.push_back(metric);
  }
  if (const auto& regression = cell.standing.regression; regression && regression->excess.harm != Harm::oom)
    std::ranges::stable_partition(metrics,
                                  [&](Metric metric) { return metric == regression->excess.metric; });
  return metrics;
}

std::string trend_picture(const CellReport& cell, Metric metric, TrendSize size) {
  const bool has_axes = size == TrendSize::with_axes;
  Frame frame = has_axes ? Frame{760, 3700, 240, 1200, cell.nights.size()}
                         : Frame{40, 1260, 40, 260, cell.nights.size()};
  for (const Night& night : cell.nights) {
    if (const auto peak = night.peak(metric); peak && night.is_measured()) frame.include(*peak);
  }
  const Standing& standing = cell.standing;
  std::string body;
  if (const auto limit = standing.limits.find(metric); limit != standing.limits.end()) {
    frame.include(limit->second);
    for (const auto& [kind, bytes] : {std::pair("level", *cell.nights[*standing.baseline].peak(metric)),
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
