#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstring>

#include "cli/commands.hpp"
#include "cli/common.hpp"
#include "harness/injected/recording_format/file.hpp"
#include "harness/inspect/logs/log.hpp"
#include "harness/inspect/snapshot/judge_snapshot.hpp"
#include "harness/recordings/snapshot_replay.hpp"
#include "harness/util/files.hpp"
#include "harness/util/text/text_file.hpp"
#include "model/errors.hpp"
#include "reports/snapshot_report.hpp"

namespace membisect {
namespace {

struct InspectArguments : OutputOptions {
  std::string file;
  std::string against;
  std::string columns;
  Bytes min_growth = mib;
};

/// Else it is to be read as text. Throws for what is neither.
bool is_snapshot_file(const std::string& file) {
  std::error_code error;
  if (const auto status = fs::status(file, error); !error && !fs::is_regular_file(status))
    throw UsageError(file + " is not a plain file; save the snapshot or log in one, and name that");
  const Descriptor opened(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 32> buffer{};
  const ssize_t size = opened.number() < 0 ? -1 : read(opened.number(), buffer.data(), buffer.size());
  if (size < 0) throw UsageError(fmt::format("{} cannot be read: {}", file, std::strerror(errno)));
  const std::string_view start(buffer.data(), size);
  const std::array<std::pair<std::string_view, const char*>, 5> others{
      {{"PK\x03\x04",
        "is a zip archive or was written by torch.save; unpack it, or write a snapshot with "
        "torch.cuda.memory._dump_snapshot()"},
       {"\x1f\x8b", "is compressed; unpack it with gunzip"},
       {"\x28\xb5\x2f\xfd", "is compressed; unpack it with unzstd"},
       {"version https://git-lfs", "is only a pointer of Git LFS; fetch the file with git lfs pull"},
       {recording::file_magic, "is a recording; replay it with membisect run ENV --workload FILE"}}};
  for (const auto& [magic, what] : others) {
    if (start.starts_with(magic)) throw UsageError(file + " " + what);
  }
  return looks_like_pickle(start);
}

Inspection inspection_of_snapshot(const std::string& file, Bytes min_growth) {
  Inspection inspection = snapshot::inspect(snapshot::read_snapshot(file), min_growth);
  inspection.snapshot.file = file;
  return inspection;
}

Inspection inspection_of_log(const InspectArguments& arguments) {
  const std::string& file = arguments.file;
  if (fs::file_size(file) > most_log_bytes)
    throw UsageError(file + " has over 1 GiB; inspect its end, from tail -c 100M");
  const std::string text = read_users_text(file);
  try {
    return inspect_log(text, arguments.columns, arguments.min_growth);
  } catch (const UsageError& error) {
    throw UsageError(file + " " + error.what());
  }
}

int inspect_command(const InspectArguments& arguments) {
  const bool is_snapshot = is_snapshot_file(arguments.file);
  if (is_snapshot && !arguments.columns.empty())
    throw UsageError("--columns is for an nvidia-smi log, and " + arguments.file + " is a snapshot");
  for (const std::string& file : {arguments.file, arguments.against}) {
    if (!arguments.against.empty() && !is_snapshot_file(file))
      throw UsageError("--against compares two PyTorch memory snapshots, and " + file + " is not one");
  }
  Inspection inspection = is_snapshot ? inspection_of_snapshot(arguments.file, arguments.min_growth)
                                      : inspection_of_log(arguments);
  if (!arguments.against.empty()) {
    snapshot::compare(inspection, inspection_of_snapshot(arguments.against, arguments.min_growth).snapshot,
                      arguments.min_growth);
  }
  const std::string document = document_of(inspection, arguments.file);
  print(arguments.json ? document : text_of_inspection(document));
  if (inspection.verdict == Verdict::grows || inspection.verdict == Verdict::oom) return exit_code::growth;
  return inspection.verdict == Verdict::inconclusive ? exit_code::cannot_tell : exit_code::answered;
}

}  // namespace

void add_inspect_command(CLI::App& app, Action& chosen) {
  CLI::App& inspect = *app.add_subcommand(
      "inspect", "Read a PyTorch memory snapshot, a log with a CUDA OOM message, or an nvidia-smi CSV log");
  auto& arguments = bind_command(inspect, chosen, inspect_command);
  inspect.add_option("FILE", arguments.file, "The snapshot or log")->required();
  inspect.add_option("--against", arguments.against, "An earlier or healthy snapshot to compare it with");
  inspect.add_option("--columns", arguments.columns,
                     "Of an nvidia-smi log without a header: the list given to --query-gpu");
  add_quantity(inspect, "--min-growth", arguments.min_growth, parse_size, "1MiB",
               "Total growth below which a climb is no finding");
  add_output_options(inspect, arguments);
}

}  // namespace membisect
