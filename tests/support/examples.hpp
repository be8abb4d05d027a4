#pragma once

#include <fmt/format.h>

#include "tests/support/real_releases.hpp"

namespace membisect {

/// Runs job.py with torch, accelerate and transformers.
class Examples : public RealTorch {
 protected:
  [[nodiscard]] virtual std::string software() const = 0;
  [[nodiscard]] std::string environment() const {
    return software() + ",accelerate==1.7.0,transformers==4.55.0";
  }

  [[nodiscard]] Json run_job(int exit_code, Words options = {}, const Words& launcher = {"python"},
                             const Words& arguments = {}) const {
    options.insert(options.begin(), {"run", environment()});
    for (const Words& words : {{"--"}, launcher, {"job.py"}, arguments})
      options.insert(options.end(), words.begin(), words.end());
    return answer(options, exit_code);
  }

  /// "job.py:N" of the line with that text.
  [[nodiscard]] std::string line_with(const std::string& code) const {
    const std::string source = read_file(folder / "job.py");
    return fmt::format("job.py:{}", std::ranges::count(source.substr(0, source.find(code)), '\n') + 1);
  }

  [[nodiscard]] std::string gist(const std::string& kind, const std::string& code,
                                 const std::string& holder) const {
    return kind + " at " + line_with(code) + ", held by " + holder;
  }

  void expect_twin_is_flat(const Words& options = {}, const Words& launcher = {"python"},
                           Words arguments = {}) const {
    arguments.emplace_back("--cured");
    const Json twin = run_job(0, options, launcher, arguments);
    EXPECT_EQ(twin["verdict"], "flat");
    for (const Json& finding : twin["findings"]) EXPECT_NE(finding["kind"], "accumulation") << finding;
  }

  const Words torchrun{"torchrun", "--standalone", "--nproc-per-node", "2"};
};

}  // namespace membisect
