// MEMBISECT_PLANTED_JOBS sets the number of jobs, and MEMBISECT_FIRST_SEED the seed of the first.

#include "tests/e2e/reduce/planted_secrets.hpp"

#include <fcntl.h>

#include <csignal>

#include "harness/util/installation.hpp"
#include "model/text.hpp"
#include "tests/e2e/reduce/reducing.hpp"

namespace membisect {
namespace {

enum class Way : std::uint8_t {
  bisect,
  no_reduce,
  no_good_side,
  breaks_alone,
  matrix,
  interrupted,
  out_of_time,
  count
};

unsigned setting_or(const char* name, unsigned usual) {
  const std::string text = environment_variable(name);
  return text.empty() ? usual : std::stoul(text);
}

class PlantedSecrets : public Sandbox {
 protected:
  PlantedSecrets() { reduces = true; }

  /// Leaves the bundle or bundles below `out`.
  void make_bundle(const PlantedJob& job, Way way) {
    const std::string good = "picky==1.0" + job.env_items;
    const std::string bad = "picky==2.0" + job.env_items;
    if (way == Way::matrix) return run_two_nights(job, good, bad);
    Words words{"--good", good, "--bad", bad, "--out", "out/bundle"};
    if (way == Way::no_good_side) words = {"reduce", "--bad", bad, "--out", "out/bundle"};
    if (way == Way::no_reduce) words.emplace_back("--no-reduce");
    if (way == Way::out_of_time) words.insert(words.end(), {"--reduce-budget", "2s"});
    words.emplace_back("--");
    words.insert(words.end(), job.command.begin(), job.command.end());
    if (way == Way::interrupted) return interrupt_once_it_has_a_program(words);
    const Json result = answer(words, 0);
    if (way != Way::bisect && way != Way::no_good_side) return;
    EXPECT_EQ(result["reproducer"]["verified_bad"], true) << result["reproducer"];
    const std::string issue = file_of(result, "ISSUE.md");
    EXPECT_EQ(contains(issue, "before you run it") || contains(issue, "needs real ones"),
              job.needs_a_real_value)
        << issue;
    EXPECT_THAT(issue, Not(HasSubstr("may still read files")));
  }

  void run_two_nights(const PlantedJob& job, const std::string& good, const std::string& bad) {
    for (const std::string& env : {good, bad}) {
      std::string text = "[matrix]\n[workload.job]\ncommand = " + Json(job.command).dump() + "\n[env.e]\n";
      for (const std::string_view item : split(env, ',')) {
        text += item.starts_with("picky") ? fmt::format("pip.picky = '{}'\n", item.substr(7))
                                          : fmt::format("{} = '{}'\n", item.substr(0, item.find('=')),
                                                        item.substr(item.find('=') + 1));
      }
      write("membisect.toml", text);
      std::ignore = answer({"matrix", "--out", "report"}, env == good ? 0 : 1);
    }
    fs::rename(folder / "report/bundles", folder / "out");
    fs::rename(folder / "report/issues", folder / "out/issues");
  }

  void interrupt_once_it_has_a_program(const Words& words) {
    const Descriptor log(outside / "log", O_WRONLY | O_CREAT);
    Child child(command(words), log, log);
    while (!fs::exists(folder / "out/bundle/repro.py")) ASSERT_FALSE(child.ends_within(0.01));
    kill(child.id(), SIGINT);
    for (int turn = 0; !child.ends_within(0.1); ++turn) ASSERT_LT(turn, 600);
  }

  /// Also those in zip files. Returns their number.
  int expect_none_in_files(const Words& secrets) {
    constexpr std::size_t piece = 7;
    for (const auto& [path, stamp] : snapshot(folder / "out")) {
      if (!path.ends_with(".zip")) continue;
      EXPECT_TRUE(
          run_captured({{TEST_PYTHON, "-m", "zipfile", "-e", path, path + "-unpacked"}}).status.succeeded());
    }
    int files = 0;
    for (const auto& entry : fs::recursive_directory_iterator(folder / "out")) {
      if (!entry.is_regular_file()) continue;
      ++files;
      const std::string text = read_file(entry.path());
      for (const std::string& secret : secrets) {
        std::size_t at = std::string::npos;
        for (std::size_t start = 0; at == std::string::npos && start + piece <= secret.size(); ++start)
          at = text.find(secret.substr(start, piece));
        EXPECT_EQ(at, std::string::npos) << entry.path() << " has " << secret << ": "
                                         << text.substr(at - std::min<std::size_t>(at, 60), 160);
      }
    }
    return files;
  }
};

TEST_F(PlantedSecrets, AreInNoFileOfAnyBundle) {
  constexpr auto ways = static_cast<unsigned>(Way::count);
  const unsigned first = setting_or("MEMBISECT_FIRST_SEED", 0);
  const EnvVars shell = variables;
  for (unsigned seed = first; seed < first + setting_or("MEMBISECT_PLANTED_JOBS", ways); ++seed) {
    std::mt19937 random(seed);
    const auto way = static_cast<Way>(seed % ways);
    const PlantedJob job = plant_secrets(random, way == Way::breaks_alone);
    SCOPED_TRACE(fmt::format("seed {}: {}\n{}", seed, shell_quoted(job.command), job.files.at("job.py")));
    remove_tree(folder);
    for (const auto& [name, content] : job.files) write(name, content);
    variables = job.shell;
    variables.insert(shell.begin(), shell.end());
    make_bundle(job, way);
    EXPECT_GE(expect_none_in_files(job.secrets), 7);
  }
}

}  // namespace
}  // namespace membisect
