#include <cassert>

#include "harness/inspect/logs/log.hpp"
#include "model/errors.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  using namespace membisect;
  const std::string_view text(bytes, size);
  // A first line that begins with this sign stands for --columns.
  const std::string_view columns = text.starts_with('=') ? text.substr(1, text.find('\n') - 1) : "";
  try {
    const Inspection inspection = inspect_log(text, columns, mib);
    assert(!inspection.reason.empty());
    for (const Finding& finding : inspection.findings) assert(finding.bytes >= 0);
    for (const LoggedGpu& gpu : inspection.gpus) {
      for (std::size_t at = 1; at < gpu.used.size(); ++at) assert(gpu.used[at].step > gpu.used[at - 1].step);
    }
  } catch (const UsageError&) {
  }
  return 0;
}
