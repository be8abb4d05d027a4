#include "reports/bundle/plot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace membisect {

std::string plot_of(const std::vector<Reading>& curve, std::string_view unit) {
  constexpr int rows = 4;
  constexpr std::int64_t columns = 56;
  constexpr std::array blocks{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  if (curve.size() < 3) return "";
  const auto [lowest, highest] = std::ranges::minmax(curve, {}, &Reading::bytes);
  if (lowest.bytes == highest.bytes) return "";

  const std::int64_t first = curve.front().step;
  const std::int64_t steps = curve.back().step - first + 1;
  std::vector<int> heights;
  for (std::int64_t column = 0; column < columns; ++column) {
    const auto from =
        std::prev(std::ranges::upper_bound(curve, first + column * steps / columns, {}, &Reading::step));
    const auto to = std::max(from + 1, std::ranges::lower_bound(curve, first + (column + 1) * steps / columns,
                                                                {}, &Reading::step));
    const Bytes bytes = std::ranges::max_element(from, to, {}, &Reading::bytes)->bytes;
    const double share =
        static_cast<double>(bytes - lowest.bytes) / static_cast<double>(highest.bytes - lowest.bytes);
    heights.push_back(1 + static_cast<int>(std::lround(share * (8 * rows - 1))));
  }
  std::string text;
  for (int row = rows - 1; row >= 0; --row) {
    for (const int height : heights)
      text += blocks.at(static_cast<std::size_t>(std::clamp(height - 8 * row, 0, 8)));
    if (row == rows - 1 || row == 0) text += " " + format_size(row == 0 ? lowest.bytes : highest.bytes);
    text += '\n';
  }
  const std::string left = fmt::format("{} {}", unit, first);
  return text + fmt::format("{}{:>{}}", left, curve.back().step, columns - std::ssize(left));
}

}  // namespace membisect
