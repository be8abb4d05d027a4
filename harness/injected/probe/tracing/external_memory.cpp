#include "harness/injected/probe/tracing/external_memory.hpp"

#include <cstring>
#include <ranges>
#include <span>
#include <utility>

#include "harness/injected/probe/cuda/devices.hpp"
#include "harness/injected/probe/cuda/gpus.hpp"
#include "harness/injected/probe/series_file.hpp"
#include "harness/injected/probe/tracing/allocation_table.hpp"

namespace membisect::probe {
namespace {

constexpr std::int64_t least_change = 1 << 20;

/// The sizes of the rises that are not yet given back. An entry's address stands for its memory in the table.
std::array<std::int64_t, 1 << 16> rises;
std::size_t rise_count = 0;
std::int64_t last_total = -1;
std::array<const char*, most_sites> libraries;

/// Which memory was freed is not known. It is taken to be a recent rise of that size, or else the latest
/// ones.
void give_back(std::int64_t bytes) {
  const auto shrink = [&](std::int64_t& rise) {
    const std::int64_t part = std::min(bytes, rise);
    bytes -= part;
    table.shrink(&rise, rise -= part);
  };
  const auto latest_first = std::span(rises).first(rise_count) | std::views::reverse;
  for (std::int64_t& rise : latest_first | std::views::take(64)) {
    if (rise == bytes) shrink(rise);
  }
  for (auto rise = latest_first.begin(); bytes > 0 && rise != latest_first.end(); ++rise) shrink(*rise);
  while (rise_count > 0 && rises[rise_count - 1] == 0) --rise_count;
}

}  // namespace

void book_external_memory(int device) {
  const std::int64_t total = total_use_of(device);
  if (total < 0 || total == last_total) return;
  const bool is_first = std::exchange(last_total, total) < 0;
  read_allocator_statistics();
  // Where NVML does not list this process, a neighbour's changes count too.
  const std::int64_t own = own_use_of(device);
  const std::int64_t change = (own < 0 ? total : own) - devices.all[device].reserved.live() - table.total();
  if (change <= -least_change) give_back(-change);
  if (change < least_change || rise_count == rises.size()) return;
  if (const char* library = is_first ? "the CUDA context" : library_behind(current_callee().path))
    note_library(library);
  std::int64_t& rise = rises[rise_count++] = change;
  table.track(AllocatorKind::external, &rise, static_cast<std::size_t>(change));
}

const char* library_behind(const char* path) {
  constexpr std::array<std::pair<const char*, const char*>, 9> known{
      {{"/torch/distributed/", "NCCL"},
       {"/torch/cuda/nccl.py", "NCCL"},
       {"/torch/nn/modules/conv.py", "cuDNN"},
       {"/torch/nn/modules/rnn.py", "cuDNN"},
       {"/torch/backends/cudnn/", "cuDNN"},
       {"/torch/cuda/graphs.py", "CUDA graphs"},
       {"/torch/cuda/streams.py", "CUDA streams"},
       {"/triton/", "loaded kernels"},
       {"/torch/_inductor/runtime/", "loaded kernels"}}};
  for (const auto& [folder, library] : known) {
    if (strstr(path, folder) != nullptr) return library;
  }
  return nullptr;
}

void note_library(const char* name) {
  const Site site = current_site();
  if (std::exchange(libraries[site], name) != name)
    record("taker", {place_of(site).line}, {name, place_of(site).path});
}

}  // namespace membisect::probe
