#include "harness/inspect/logs/smi_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/token_functions.hpp>
#include <charconv>
#include <chrono>
#include <cmath>
#include <numeric>
#include <set>

#include "model/errors.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

using Cells = std::vector<std::string>;
using Column = std::optional<std::size_t>;

constexpr std::size_t most_columns = 256;
constexpr std::size_t most_interleaved = 16;
constexpr std::string_view ask_for_columns =
    "name its columns as they were given to --query-gpu, such as --columns timestamp,memory.used,memory.free";

struct Row {
  std::int64_t line;
  Cells cells;
};

Cells cells_of(std::string_view raw) {
  if (raw.size() > 64 * most_columns || trimmed(raw).starts_with("```")) return {};
  // A paste from a web page has no-break spaces.
  const std::string plain = boost::replace_all_copy(std::string(raw), "\u00A0", " ");
  const std::string_view line = trimmed(plain);
  // A spreadsheet saves with one of the first two.
  const char* separator = contains(line, ";")                             ? ";"
                          : contains(line, "\t") && !contains(line, ", ") ? "\t"
                                                                          : ",";
  boost::escaped_list_separator<char> splitter("", separator, "\"");
  Cells cells;
  std::string cell;
  for (const char* at = line.data(); splitter(at, line.data() + line.size(), cell);)
    cells.emplace_back(trimmed(cell));
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells.size() > most_columns ? Cells() : cells;
}

/// Without its unit.
std::string field_of(std::string_view heading) {
  return lowercase(trimmed(heading.substr(0, heading.find('['))));
}

bool is_header(const Cells& cells) {
  return std::ranges::any_of(cells, [](const std::string& cell) {
    const std::string field = field_of(cell);
    return field == "memory.used" || field == "memory.free" || field == "memory.total" ||
           field == "utilization.gpu" || field == "used_memory" || field == "used_gpu_memory";
  });
}

/// nvidia-smi prints whole numbers, with or without the unit.
std::optional<std::int64_t> whole_number(std::string_view cell, std::string_view unit = "") {
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(cell.data(), cell.data() + cell.size(), number);
  const std::string_view rest = trimmed(cell.substr(end - cell.data()));
  if (error != std::errc{} || number > 1U << 24 || !(rest.empty() || rest == unit)) return std::nullopt;
  return number;
}

std::optional<std::int64_t> mebibytes_in(std::string_view cell) { return whole_number(cell, "MiB"); }

/// The year comes first. It has no zone.
std::optional<std::int64_t> milliseconds_in(const std::string& cell) {
  using namespace std::chrono;
  std::array<unsigned, 5> parts{};
  double second = 0;
  if (std::sscanf(cell.c_str(), "%4u%*1[/-]%2u%*1[/-]%2u%*1[ T]%2u:%2u:%9lf", parts.data(), &parts[1],
                  &parts[2], &parts[3], &parts[4], &second) != 6)
    return std::nullopt;
  const year_month_day date{year(static_cast<int>(parts[0])), month(parts[1]), day(parts[2])};
  if (!date.ok() || date.year() < year(2000) || parts[3] > 24 || parts[4] > 59 || std::isnan(second) ||
      second < 0 || second >= 61)
    return std::nullopt;
  const milliseconds time = sys_days(date).time_since_epoch() + hours(parts[3]) + minutes(parts[4]);
  return time.count() + std::llround(second * 1000);
}

class SmiTable {
 public:
  SmiTable(std::string_view text, std::string_view columns) : header_(cells_of(columns)) {
    std::int64_t number = 0;
    for (const std::string_view line : split(text, '\n')) {
      ++number;
      Cells cells = cells_of(line);
      if (!is_header(cells)) {
        if (!cells.empty()) rows_.push_back({number, std::move(cells)});
      } else if (header_.empty()) {
        header_ = std::move(cells);
        // What stands above it is a title, unless the log was begun without a header.
        std::erase_if(rows_, [&](const Row& row) { return !has_memory(row); });
      } else if (columns.empty() && cells != header_) {
        throw UsageError(
            fmt::format("has another header at line {}; put each log in a file of its own", number));
      }
    }
    if (header_.empty()) {
      const auto is_other = [](const Row& row) { return !has_memory(row) && !is_bare(row); };
      rows_.erase(rows_.begin(), std::ranges::find_if_not(rows_, is_other));
      left_out_ = std::erase_if(rows_, is_other);
    }
    ends_in_a_row_ = !rows_.empty() && rows_.back().line == number;
  }

  std::optional<Inspection> read() {
    if (header_.empty() && rows_.empty()) return std::nullopt;
    keep_whole_rows();
    if (header_.empty()) {
      find_columns_by_shape();
    } else {
      find_columns_by_name();
    }
    const auto groups = rows_by_gpu();
    if (header_.empty()) choose_among_sizes(groups);
    for (const auto& [label, rows] : groups) add_gpu(label, rows);
    if (result_.gpus.empty())
      throw UsageError("has no reading of the memory in use; the GPU may not report it");
    if (left_out_ > 0)
      result_.notes.push_back("left out: " + counted(static_cast<long long>(left_out_), "line") +
                              " without a reading");
    if (used_) result_.used_column = *used_ + 1;
    return std::move(result_);
  }

 private:
  using Groups = std::vector<std::pair<std::string, std::vector<const Cells*>>>;

  static bool has_memory(const Row& row) {
    return std::ranges::any_of(row.cells,
                               [](const auto& cell) { return cell.ends_with("MiB") && mebibytes_in(cell); });
  }

  /// As with `nounits`.
  static bool is_bare(const Row& row) {
    return whole_number(row.cells.back()) && (whole_number(row.cells[0]) || milliseconds_in(row.cells[0]));
  }

  void keep_whole_rows() {
    std::map<std::size_t, std::size_t> widths;
    for (const Row& row : rows_) ++widths[row.cells.size()];
    if (rows_.empty())
      throw UsageError("has a header and no rows; log with nvidia-smi -l 5 while the job runs");
    const std::size_t usual = std::ranges::max_element(widths, {}, [](const auto& one) {
                                return std::pair(one.second, one.first);
                              })->first;
    width_ = header_.empty() ? usual : header_.size();
    if (!widths.contains(width_) || (usual > width_ && widths[usual] > widths[width_])) {
      throw UsageError(fmt::format("has {} in its rows, but {} named",
                                   counted(static_cast<long long>(usual), "column"), width_));
    }
    // A logger that is killed leaves part of a row, and so perhaps part of a number.
    const auto is_cut = [&](const Row& row) {
      return ends_in_a_row_ && rows_.size() > 1 && &row == &rows_.back() &&
             row.cells.back().size() < rows_[rows_.size() - 2].cells.back().size();
    };
    if (is_cut(rows_.back())) rows_.pop_back();
    left_out_ += std::erase_if(rows_, [&](const Row& row) { return row.cells.size() != width_; });
    if (rows_.empty()) throw UsageError("has no whole row; log for longer");
  }

  void find_columns_by_name() {
    const auto named = [&](std::initializer_list<std::string_view> names) -> Column {
      for (const std::string_view name : names) {
        const auto found = std::ranges::find(header_, name, field_of);
        if (found != header_.end()) return found - header_.begin();
      }
      return std::nullopt;
    };
    time_ = named({"timestamp"});
    used_ = named({"memory.used", "used_gpu_memory", "used_memory"});
    free_ = named({"memory.free"});
    total_ = named({"memory.total"});
    name_ = named({"name", "gpu_name", "process_name"});
    index_ = named({"index"});
    pid_ = named({"pid"});
    gpu_ = index_ ? index_ : named({"uuid", "gpu_uuid", "pci.bus_id", "gpu_bus_id"});
    if (!used_ && !(free_ && total_)) throw UsageError("has no column memory.used; add it to --query-gpu");
    if (!used_) result_.notes.emplace_back("the memory in use is taken as memory.total less memory.free");
    const std::size_t column = used_ ? *used_ : *free_;
    if (contains(header_[column], "[") && !lowercase(header_[column]).ends_with("[mib]"))
      throw UsageError(
          fmt::format("has '{}', where nvidia-smi writes MiB; give its own file", header_[column]));
    const auto is_odd = [&](const Row& row) {
      const std::string& cell = row.cells[column];
      return !mebibytes_in(cell) && !cell.starts_with('[') && !contains(cell, "N/A") &&
             cell.find_first_of("0123456789") < 2;
    };
    if (const auto odd = std::ranges::find_if(rows_, is_odd); odd != rows_.end()) {
      throw UsageError(
          fmt::format("has '{}' for {} at line {}, where nvidia-smi writes whole MiB; give its own file",
                      odd->cells[column], field_of(header_[column]), odd->line));
    }
  }

  template <typename Test>
  [[nodiscard]] bool is_mostly(std::size_t column, const Test& test) const {
    return 2 * std::ranges::count_if(rows_, [&](const Row& row) { return test(row.cells[column]); }) >
           std::ssize(rows_);
  }

  /// An index goes round: it rises from row to row, and then starts again.
  [[nodiscard]] bool goes_round(std::size_t column) const {
    std::set<std::int64_t> values;
    for (const Row& row : rows_) values.insert(whole_number(row.cells[column]).value_or(INT64_MAX));
    if (values.size() < 2 || *values.rbegin() >= std::int64_t{most_interleaved}) return false;
    std::size_t in_turn = 0;
    for (std::size_t at = 1; at < rows_.size(); ++at) {
      const auto next = values.upper_bound(*whole_number(rows_[at - 1].cells[column]));
      in_turn +=
          whole_number(rows_[at].cells[column]) == *(next == values.end() ? values.begin() : next) ? 1 : 0;
    }
    return 10 * in_turn >= 9 * (rows_.size() - 1);
  }

  void find_columns_by_shape() {
    for (std::size_t column = width_; column-- > 0;) {
      const auto ends_with = [&](std::string_view unit) {
        return is_mostly(column, [&](const std::string& cell) { return cell.ends_with(unit); });
      };
      if (ends_with("MiB")) sizes_.insert(sizes_.begin(), column);
      if (ends_with("%")) loads_.push_back(column);
      if (is_mostly(column, [](const auto& cell) { return milliseconds_in(cell).has_value(); }))
        time_ = column;
      if (is_mostly(column, [](const auto& cell) {
            return cell.starts_with("GPU-") || cell.starts_with("00000000:");
          }))
        gpu_ = column;
      if (goes_round(column)) index_ = column;
    }
    if (index_) gpu_ = index_;
    if (sizes_.empty()) {
      throw UsageError(
          fmt::format("has no CUDA OOM message, and neither a header nor units; if nvidia-smi wrote it, {}",
                      ask_for_columns));
    }
  }

  /// How many GPUs take turns in a log that does not name them.
  [[nodiscard]] std::size_t interleaved() const {
    std::vector<std::int64_t> figures;
    const std::vector<std::size_t> columns = header_.empty() ? sizes_ : std::vector{used_ ? *used_ : *free_};
    for (const Row& row : rows_) {
      if (const auto time = time_ ? milliseconds_in(row.cells[*time_]) : std::nullopt)
        figures.push_back(*time);
    }
    const bool by_time = figures.size() == rows_.size();
    for (std::size_t count = 2; count <= most_interleaved && 2 * count <= rows_.size(); ++count) {
      if (by_time ? comes_in_bursts(figures, count) : repeats_after(columns, count)) return count;
    }
    return 1;
  }

  /// The rows of one query are close in time, and the pause before the next is far longer.
  static bool comes_in_bursts(const std::vector<std::int64_t>& times, std::size_t count) {
    std::size_t bursts = 0;
    for (std::size_t at = count; at < times.size(); at += count)
      bursts += times[at] - times[at - 1] > 2 * (times[at - 1] - times[at - count]) + 10 ? 1 : 0;
    return 10 * bursts >= 9 * ((times.size() - 1) / count);
  }

  [[nodiscard]] bool repeats_after(const std::vector<std::size_t>& columns, std::size_t count) const {
    const auto change_over = [&](std::size_t distance) {
      double sum = 0;
      for (std::size_t at = count; at < rows_.size(); ++at) {
        for (const std::size_t column : columns) {
          sum += static_cast<double>(std::abs(mebibytes_in(rows_[at].cells[column]).value_or(0) -
                                              mebibytes_in(rows_[at - distance].cells[column]).value_or(0)));
        }
      }
      return sum;
    };
    return 3 * change_over(count) < change_over(1);
  }

  Groups rows_by_gpu() {
    const std::size_t turns = gpu_ || pid_ ? 1 : interleaved();
    if (turns > 1)
      result_.notes.push_back(
          fmt::format("no column names the GPU, and {} seem to take turns in the rows", turns));
    Groups groups;
    std::map<std::string, std::size_t> places;
    for (std::size_t at = 0; at < rows_.size(); ++at) {
      const Cells& cells = rows_[at].cells;
      std::string label = gpu_ ? cells[*gpu_] : turns > 1 ? std::to_string(at % turns) : "";
      label = label.starts_with("GPU-") ? label : label.empty() ? "the GPU" : "GPU " + label;
      if (pid_) label = fmt::format("process {} on {}", cells[*pid_], label);
      const auto [place, is_new] = places.try_emplace(label, groups.size());
      if (is_new) groups.emplace_back(label, Groups::value_type::second_type());
      groups[place->second].second.push_back(&cells);
    }
    return groups;
  }

  /// The mean of a column while a GPU works, less that while it idles; or 0.
  [[nodiscard]] double rise_under_load(const Groups& groups, std::size_t column) const {
    double rise = 0;
    for (const auto& [label, rows] : groups) {
      std::array<std::pair<double, double>, 2> sums{};
      for (const Cells* cells : rows) {
        // A fan never stops, so the least of the percentages tells.
        const bool works =
            std::ranges::all_of(loads_, [&](auto load) { return whole_number((*cells)[load], "%") > 0; });
        if (const auto size = mebibytes_in((*cells)[column])) {
          sums.at(works ? 1 : 0).first += static_cast<double>(*size);
          ++sums.at(works ? 1 : 0).second;
        }
      }
      if (sums[0].second > 0 && sums[1].second > 0)
        rise += sums[1].first / sums[1].second - sums[0].first / sums[0].second;
    }
    return rise;
  }

  void choose_among_sizes(const Groups& groups) {
    std::vector<std::size_t> varying;
    for (const std::size_t column : sizes_) {
      const bool is_constant = std::ranges::all_of(groups, [&](const auto& group) {
        return std::ranges::all_of(
            group.second, [&](auto* cells) { return (*cells)[column] == (*group.second[0])[column]; });
      });
      const bool is_largest = std::ranges::all_of(rows_, [&](const Row& row) {
        return std::ranges::all_of(sizes_, [&](auto other) {
          return mebibytes_in(row.cells[other]) <= mebibytes_in(row.cells[column]);
        });
      });
      if (!is_constant || sizes_.size() == 1) {
        varying.push_back(column);
      } else if (is_largest) {
        total_ = column;
      }
    }
    std::string why = sizes_.size() == 1 ? "the only one in MiB" : "the only one in MiB that changes";
    const auto rises = [&](std::size_t column) { return rise_under_load(groups, column) >= 16; };
    if (std::ranges::count_if(varying, rises) == 1) {
      used_ = *std::ranges::find_if(varying, rises);
      why = "it is higher while the GPU works";
    } else if (varying.size() == 1 && rise_under_load(groups, varying[0]) > -16) {
      used_ = varying[0];
    } else {
      throw UsageError(fmt::format("has no header, and does not show which column is the memory in use; {}",
                                   ask_for_columns));
    }
    if (varying.size() == 2) free_ = varying[varying[0] == used_ ? 1 : 0];
    result_.notes.push_back(fmt::format(
        "it has no header, so column {} is taken as the memory in use ({}); --columns overrides that",
        *used_ + 1, why));
  }

  void add_gpu(const std::string& label, const std::vector<const Cells*>& rows) {
    LoggedGpu gpu{label};
    const auto size = [](const Cells& cells, Column column) {
      return column ? mebibytes_in(cells[*column]) : std::nullopt;
    };
    std::vector<std::int64_t> times;
    for (const Cells* cells : rows) {
      const auto total = size(*cells, total_);
      const auto free = size(*cells, free_);
      const auto used = used_           ? size(*cells, used_)
                        : total && free ? std::optional(*total - *free)
                                        : std::nullopt;
      if (!used || *used < 0) {
        ++left_out_;
        continue;
      }
      if (total || free) gpu.total = (total ? *total : *used + *free) * mib;
      gpu.used.push_back({std::ssize(gpu.used), *used * mib});
      if (const auto time = time_ ? milliseconds_in((*cells)[*time_]) : std::nullopt) times.push_back(*time);
    }
    if (gpu.used.empty()) return;
    if (index_) gpu.device = whole_number((*rows[0])[*index_]);
    if (name_) gpu.name = (*rows[0])[*name_];
    if (times.size() == gpu.used.size()) set_times(gpu, times);
    result_.gpus.push_back(std::move(gpu));
  }

  /// A clock that is put back, as in autumn, is taken to have gone on as before.
  static void set_times(LoggedGpu& gpu, const std::vector<std::int64_t>& times) {
    std::vector<Reading> timed = gpu.used;
    std::size_t setbacks = 0;
    std::int64_t interval = 1;
    for (std::size_t at = 1; at < times.size(); ++at) {
      if (times[at] > times[at - 1]) {
        interval = std::min<std::int64_t>(times[at] - times[at - 1], INT32_MAX);
      } else {
        ++setbacks;
      }
      timed[at].step = timed[at - 1].step + interval;
    }
    gpu.has_times = setbacks <= 1 + times.size() / 100;
    if (gpu.has_times) gpu.used = std::move(timed);
  }

  Cells header_;
  std::vector<Row> rows_;
  bool ends_in_a_row_ = false;
  std::size_t width_ = 0;
  std::size_t left_out_ = 0;
  Column time_, used_, free_, total_, name_, index_, pid_, gpu_;
  std::vector<std::size_t> sizes_;  // of a log without a header: the columns in MiB
  std::vector<std::size_t> loads_;  // and in percent
  Inspection result_{.source = Inspection::Source::nvidia_smi};
};

}  // namespace

std::optional<Inspection> read_smi_log(std::string_view text, std::string_view columns) {
  return SmiTable(text, columns).read();
}

}  // namespace membisect
