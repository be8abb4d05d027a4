// Runs the commands of docs/tutorial.md, and compares what they print with what the page shows.

#include <regex>

#include "model/text.hpp"
#include "tests/support/sandbox.hpp"

namespace membisect {
namespace {

struct Lesson {
  std::string command;
  Words shown;
};

/// In an indented block, a command follows "$ ", and the lines under it are some of its output, with ... for
/// a gap.
std::vector<Lesson> lessons_in(const std::string& page) {
  std::vector<Lesson> lessons;
  bool is_in_output = false;
  for (const std::string_view line : split(page, '\n')) {
    if (line.starts_with("    $ ")) {
      lessons.push_back({std::string(line.substr(6))});
      is_in_output = true;
    } else if (is_in_output && line.starts_with("    ")) {
      const std::string shown(trimmed(line));
      static const std::regex gap(R"(\.\.\.)");
      std::copy(std::sregex_token_iterator(shown.begin(), shown.end(), gap, -1), {},
                std::back_inserter(lessons.back().shown));
    } else {
      is_in_output = false;
    }
  }
  return lessons;
}

/// Sizes differ between machines. Versions and lines must not.
std::string without_measurements(const std::string& text) {
  static const std::regex figure(R"([\d.]+ [KMG]iB)");
  return std::regex_replace(text, figure, "N");
}

using Tutorial = Sandbox;

TEST_F(Tutorial, EveryCommandPrintsWhatThePageShows) {
  use_real_index();
  reduces = true;
  variables["PATH"] = BUILD_DIR "/bin:" + variables["PATH"];
  write("priority_sampling.py", read_file(SOURCE_DIR "/workloads/regressions/priority_sampling.py"));
  const auto lessons = lessons_in(read_file(SOURCE_DIR "/docs/tutorial.md"));
  ASSERT_GE(lessons.size(), 8);
  for (const auto& [line, shown] : lessons) {
    const Output output = run_captured({{"bash", "-c", "exec 2>&1; " + line}, variables, folder});
    SCOPED_TRACE(line + "\n" + output.out);
    ASSERT_TRUE(output.status.succeeded() || !shown.empty());
    const std::string printed = without_measurements(output.out);
    std::size_t at = 0;
    for (const std::string& wanted : shown) {
      at = printed.find(without_measurements(wanted), at);
      ASSERT_NE(at, std::string::npos) << wanted;
    }
  }
}

}  // namespace
}  // namespace membisect
