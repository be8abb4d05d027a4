#include "harness/series/series_format.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "model/errors.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

std::int64_t nanoseconds(Seconds time) { return std::llround(time * 1e9); }
Seconds seconds(std::int64_t time) { return static_cast<double>(time) / 1e9; }

std::string escaped(std::string_view text) {
  std::string out;
  for (const char byte : text) {
    const std::size_t special = std::string_view("\\\t\n").find(byte);
    out += special == std::string_view::npos ? std::string(1, byte) : std::string{'\\', "\\tn"[special]};
  }
  return out;
}

std::string unescaped(std::string_view text) {
  std::string out;
  for (std::size_t at = 0; at < text.size(); ++at) {
    char byte = text[at];
    if (byte == '\\' && at + 1 < text.size()) {
      byte = text[++at];
      if (byte == 't') byte = '\t';
      if (byte == 'n') byte = '\n';
    }
    out += byte;
  }
  return out;
}

/// The numbers that follow a line's kind, up to its first text.
std::vector<std::int64_t> leading_numbers(const std::vector<std::string_view>& fields) {
  std::vector<std::int64_t> numbers;
  for (std::size_t at = 1; at < fields.size(); ++at) {
    std::int64_t number = 0;
    const char* end = fields[at].data() + fields[at].size();
    const auto parsed = std::from_chars(fields[at].data(), end, number);
    if (parsed.ec != std::errc{} || parsed.ptr != end) break;
    numbers.push_back(number);
  }
  return numbers;
}

LoopKind loop_kind(std::string_view name) {
  if (name == "user") return LoopKind::user;
  return name == "call" ? LoopKind::call : LoopKind::library;
}

}  // namespace

std::string header_line(const std::filesystem::path& working_folder) {
  return fmt::format("membisect-series\t{}\t{}\n", series_format_version, escaped(working_folder.string()));
}

std::string tree_line(const TreeSample& sample) {
  return fmt::format("tree\t{}\t{}\t{}\t{}\n", nanoseconds(sample.time), sample.pss, sample.private_pss,
                     sample.mapped);
}

std::string cut_line(Seconds time) { return fmt::format("\ncut\t{}\n", nanoseconds(time) + 1); }

void SeriesReader::feed(std::string_view text) {
  unfinished_ += text;
  const auto lines = split(unfinished_, '\n');
  for (std::size_t at = 0; at + 1 < lines.size(); ++at) read_line(lines[at]);
  unfinished_ = std::string(lines.back());
}

void SeriesReader::read_line(std::string_view line) {
  const Fields fields = split(line, '\t');
  const auto numbers = leading_numbers(fields);
  const std::string_view kind = fields[0];
  if (numbers.empty()) return;
  if (kind == "membisect-series" && fields.size() >= 3) {
    if (numbers[0] > series_format_version)
      throw UsageError("this series was recorded by a newer membisect; upgrade to read it");
    folder_ = unescaped(fields[2]) + "/";
  } else if (kind == "tree" && numbers.size() == 4) {
    series_.tree.push_back({seconds(numbers[0]), numbers[1], numbers[2], numbers[3]});
  } else if (kind == "cut") {
    cut(seconds(numbers[0]));
  } else if (kind == "process" && numbers.size() == 3) {
    ProcessSeries process{numbers[0], numbers[1], numbers[2]};
    by_pid_[process.pid] = series_.processes.size();
    series_.processes.push_back(process);
  } else if (const auto known = by_pid_.find(numbers[0]); known != by_pid_.end()) {
    read_process_line(series_.processes[known->second], fields, numbers);
  }
}

void SeriesReader::read_process_line(ProcessSeries& process, const Fields& fields,
                                     const std::vector<std::int64_t>& n) {
  const std::string_view kind = fields[0];
  if (kind == "sample" && n.size() == 14) {
    process.samples.push_back(
        {seconds(n[1]), n[2], n[3], n[4], n[5], n[6], n[7], n[8], n[9], n[10], n[11], n[12], n[13]});
    if (const auto loop = process.loops.find(n[2]); loop != process.loops.end())
      loop->second.iterations = n[3];
  } else if (kind == "loop" && n.size() == 3 && fields.size() == 7) {
    process.loops[n[1]] = {loop_kind(fields[4]), shortened(unescaped(fields[6])), unescaped(fields[5]), n[2]};
  } else if (kind == "total" && n.size() == 3 && process.loops.contains(n[1])) {
    process.loops[n[1]].iterations = n[2];
  } else if (kind == "python" && fields.size() == 4) {
    process.python_version = fields[2];
    process.python_prefix = unescaped(fields[3]);
  } else if ((kind == "import" || kind == "module") && fields.size() == 4) {
    series_.modules.emplace(unescaped(fields[2]), unescaped(fields[3]));
    if (kind == "import") series_.direct_imports.insert(unescaped(fields[2]));
  } else if ((kind == "read" || kind == "source") && fields.size() >= 3) {
    const std::string path = unescaped(fields.back());
    series_.inputs.insert(path.starts_with(folder_) ? path.substr(folder_.size()) : path);
  } else if (kind == "unmeasured" && fields.size() == 3) {
    series_.blind_spots.insert(unescaped(fields[2]));
  }
}

void SeriesReader::cut(Seconds time) {
  std::erase_if(series_.tree, [&](const TreeSample& sample) { return sample.time > time; });
  for (ProcessSeries& process : series_.processes) {
    std::erase_if(process.samples, [&](const Sample& sample) { return sample.time > time; });
    for (auto& [id, loop] : process.loops) loop.iterations = 0;
    for (const Sample& sample : process.samples) {
      if (process.loops.contains(sample.loop)) process.loops[sample.loop].iterations = sample.iteration;
    }
  }
}

std::string SeriesReader::shortened(const std::string& path) const {
  constexpr std::string_view library_root = "-packages/";
  if (const std::size_t at = path.rfind(library_root); at != std::string::npos)
    return path.substr(at + library_root.size());
  return path.starts_with(folder_) ? path.substr(folder_.size()) : path;
}

Series parse_series(std::string_view text) {
  SeriesReader reader;
  reader.feed(text);
  return reader.series();
}

}  // namespace membisect
