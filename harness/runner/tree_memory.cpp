#include "harness/runner/tree_memory.hpp"

#include <unistd.h>

#include "harness/system/process.hpp"
#include "harness/system/process_tree.hpp"

namespace membisect {
namespace {

Bytes figure_after(const std::string& text, std::string_view label) {
  const std::size_t at = text.find(label);
  return at == std::string::npos ? 0 : std::strtoll(text.c_str() + at + label.size(), nullptr, 10);
}

}  // namespace

TreeSample measure_tree(pid_t ancestor) {
  TreeSample sample{monotonic_seconds()};
  for (const pid_t pid : descendants_of(ancestor)) {
    const fs::path process = "/proc/" + std::to_string(pid);
    const std::string rollup = read_file(process / "smaps_rollup").value_or("");
    const Bytes pss = figure_after(rollup, "\nPss:") * kib;
    sample.pss += pss;
    sample.private_pss += pss - figure_after(rollup, "\nPss_File:") * kib;
    sample.mapped += figure_after(read_file(process / "statm").value_or(""), "") * getpagesize();
  }
  return sample;
}

}  // namespace membisect
