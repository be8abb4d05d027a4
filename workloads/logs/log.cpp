#include "workloads/logs/log.hpp"

#include "model/errors.hpp"
#include "model/text.hpp"
#include "workloads/logs/judge_smi.hpp"
#include "workloads/logs/oom_log.hpp"
#include "workloads/logs/smi_table.hpp"

namespace membisect {

Inspection inspect_log(std::string_view text, std::string_view columns, Bytes min_growth) {
  if (trimmed(text).empty()) throw UsageError("is empty; copy it again, or wait until it has been written");
  if (auto ooms = columns.empty() ? inspect_oom_log(text) : std::nullopt) return std::move(*ooms);
  if (columns.empty() && contains(text, "NVIDIA-SMI") && contains(text, "Memory-Usage")) {
    throw UsageError(
        "has nvidia-smi's table, not its CSV; log with nvidia-smi "
        "--query-gpu=timestamp,index,memory.used,memory.total --format=csv -l 5");
  }
  auto cards = read_smi_log(text, columns);
  if (!cards) {
    throw UsageError(
        "is not a PyTorch memory snapshot or an nvidia-smi CSV log, and has no CUDA OOM message; to measure "
        "a "
        "program, use membisect run");
  }
  judge_cards(*cards, min_growth);
  return std::move(*cards);
}

}  // namespace membisect
