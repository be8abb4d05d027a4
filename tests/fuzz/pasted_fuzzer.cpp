#include <cassert>

#include "harness/environments/pasted/pasted.hpp"
#include "model/errors.hpp"
#include "model/text.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  using namespace membisect;
  const std::string text(bytes, size);
  const auto include = [&](const std::string& name, const std::string& /*from*/) {
    return name == "again.txt" ? std::optional(TextFile{name, text}) : std::nullopt;
  };
  try {
    const Description description = read_pasted({"pasted.txt", text}, include);
    assert(!summary_of(description).empty());
    for (const auto& [factor, package] : description.packages) {
      assert(!package.requirements.empty());
      // These lines reach the installer untrusted, so none may be an option, a path or a URL.
      for (const std::string& line : package.requirements)
        assert(line.starts_with(factor) && line[0] != '-' &&
               line.find_first_of("@/:$\n\r") == std::string::npos);
    }
  } catch (const UsageError&) {
  }
  return 0;
}
