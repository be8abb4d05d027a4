#pragma once

#include "model/inspection.hpp"

namespace membisect {

/// Fills in the GPUs, the column and the notes from the CSV that `nvidia-smi --query-gpu` or
/// `--query-compute-apps` writes. `columns` stands in for a header. Nothing when the text is no such log.
/// Throws UsageError, with a message that completes a sentence about the file.
std::optional<Inspection> read_smi_log(std::string_view text, std::string_view columns);

}  // namespace membisect
