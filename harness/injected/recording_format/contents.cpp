#include "harness/injected/recording_format/contents.hpp"

#include <algorithm>
#include <numeric>

namespace membisect::recording {
namespace {

bool mentions(const std::string& text, std::initializer_list<const char*> words) {
  return std::any_of(words.begin(), words.end(),
                     [&](const char* word) { return text.find(word) != text.npos; });
}

/// Moves the values between the first and the last, as far as their bounds allow.
void reach_sum(Numbers& values, const Contents& contents, Number first) {
  long double missing =
      std::accumulate(values.begin(), values.end(), static_cast<long double>(contents.sum), std::minus<>());
  for (Number at = first + 1; at + 1 < static_cast<Number>(values.size()) && missing != 0; ++at) {
    const long double moved = std::clamp<long double>(values[at] + missing, contents.next, contents.most);
    missing -= moved - values[at];
    values[at] = static_cast<Number>(moved);
  }
  std::sort(values.begin(), values.end());
}

}  // namespace

Reading reading_of(const std::string& callee, const std::string& overload, const std::string& parameter) {
  if (mentions(parameter, {"lengths", "repeats"})) return Reading::counts;
  if (mentions(parameter, {"index", "indices", "target", "offsets"})) return Reading::indices;
  if (parameter == "mask" && mentions(callee, {"masked_select", "masked_scatter"})) return Reading::mask;
  if (parameter == "condition" && overload.empty()) return Reading::mask;
  if (parameter != "self") return Reading::nothing;
  if (mentions(callee, {"::nonzero", "argwhere"})) return Reading::mask;
  return mentions(callee, {"unique", "bincount", "one_hot"}) ? Reading::indices : Reading::nothing;
}

Contents summary_of(Numbers values, Reading reading) {
  Contents contents;
  if (reading == Reading::mask) {
    const Number zeros = std::count(values.begin(), values.end(), 0);
    const bool has_ones = zeros < static_cast<Number>(values.size());
    return {Id::none, 0, zeros, has_ones, has_ones, (zeros > 0) + has_ones};
  }
  if (reading == Reading::counts) {
    std::uint64_t sum = 0;  // may wrap
    for (const Number value : values) sum += static_cast<std::uint64_t>(value);
    contents.sum = static_cast<Number>(sum);
    contents.is_descending = std::is_sorted(values.rbegin(), values.rend());
  }
  std::sort(values.begin(), values.end());
  contents.least = values.front();
  contents.most = values.back();
  const auto others = std::upper_bound(values.begin(), values.end(), contents.least);
  contents.count_of_least = others - values.begin();
  contents.next = others == values.end() ? contents.least : *others;
  contents.distinct = std::unique(values.begin(), values.end()) - values.begin();
  return contents;
}

Numbers values_like(const Contents& contents, Number count) {
  Numbers values(count, contents.least);
  if (contents.most < contents.next) return values;
  const Number first = std::clamp<Number>(contents.count_of_least, 0, count);
  const Number others = count - first;
  const Number kinds = std::clamp<Number>(contents.distinct, 2, std::max<Number>(others, 1) + 1) - 1;
  const long double range = static_cast<long double>(contents.most) - contents.next;
  for (Number at = 0; at < others; ++at) {
    const Number kind = at * kinds / others;
    values[first + at] =
        static_cast<Number>(contents.next + (kinds == 1 ? range : range * kind / (kinds - 1)));
  }
  if (contents.sum >= 0) reach_sum(values, contents, first);
  if (contents.is_descending) std::reverse(values.begin(), values.end());
  return values;
}

}  // namespace membisect::recording
