// What a new user meets: the installation, the help, completion and a first configuration.

#include "model/text.hpp"
#include "tests/support/sandbox.hpp"

namespace membisect {
namespace {

class FirstUse : public Sandbox {
 protected:
  /// What bash offers for the last of those words.
  [[nodiscard]] std::string offered(Words words) const {
    constexpr const char* script = R"sh(PATH=$0:$PATH; eval "$(membisect completion bash)"
COMP_WORDS=(membisect "$@") COMP_CWORD=$#; _membisect; echo -n "${COMPREPLY[*]}")sh";
    words.insert(words.begin(), {"bash", "-c", script, BUILD_DIR "/bin"});
    return run_captured({words, variables, folder}).out;
  }
};

TEST_F(FirstUse, AnInstallationInTheProjectRunsByItselfAndIsNoPartOfIt) {
  const fs::path prefix = folder / "my tools";
  ASSERT_TRUE(run_captured({{CMAKE_PROGRAM, "--install", BUILD_DIR, "--prefix", prefix}}).status.succeeded());
  for (const auto& entry : fs::recursive_directory_iterator(prefix))
    EXPECT_FALSE(entry.is_symlink()) << entry;
  EXPECT_TRUE(fs::exists(prefix / "lib/membisect/libtorch/replayer.cpp"));
  write_job("second");
  Command installed = command({"--json", "reduce", "--bad", "second==2.0", "--", "python", "job.py"});
  installed.arguments[0] = prefix / "bin/membisect";
  const Json result = Json::parse(run_captured(installed).out);
  EXPECT_EQ(result["verified_bad"], true);
  EXPECT_EQ(result["lines_before"], std::ranges::count(read_file(folder / "job.py"), '\n'));
}

TEST_F(FirstUse, EveryCommandHasExamplesThatUseItsOwnFlags) {
  EXPECT_THAT(membisect({"--version"}).out, testing::MatchesRegex("membisect [0-9.]+\n"));
  const std::string commands = offered({""});
  ASSERT_THAT(commands, HasSubstr("bisect run"));
  for (const std::string_view name : split(commands, ' ')) {
    const std::string help = membisect({std::string(name), "--help"}).out;
    const std::size_t at = help.find("Examples:\n  membisect ");
    ASSERT_NE(at, std::string::npos) << name;
    for (const std::string_view example : split(std::string_view(help).substr(at), '\n')) {
      const auto parts = split(trimmed(example.substr(0, example.find(" -- "))), ' ');
      for (auto part = parts.begin(); part != parts.end(); ++part) {
        if (part->starts_with("--")) {
          EXPECT_THAT(offered({parts.begin() + 1, part + 1}), HasSubstr(*part)) << example;
        }
      }
    }
  }
}

TEST_F(FirstUse, BashCompletesCommandsFlagsAndNames) {
  write("membisect.toml", "[env.older]\npython = '3.11'\n");
  write("old freeze.txt", "");
  EXPECT_EQ(offered({"env", "p"}), "prune");
  EXPECT_EQ(offered({"--go"}), "--good");
  EXPECT_EQ(offered({"--good", "ol"}), "older old freeze.txt");
  EXPECT_EQ(offered({"reduce", "--metric", "host.h"}), "host.heap");
  EXPECT_THAT(membisect({"completion", "zhs"}).errors, HasSubstr("'zsh'"));
}

TEST_F(FirstUse, InitWritesAConfigurationThatRunsAndNeverReplacesOne) {
  EXPECT_THAT(membisect({"init"}).errors, HasSubstr("membisect init -- python job.py"));
  write("requirements.txt", "second==2.0\n");
  write("job.py",
        "import sys, second\nassert sys.argv[1] == 'a \"b\" \\\\ {}'\nfor _ in range(100):\n    "
        "second.step()\n");
  ASSERT_EQ(membisect({"init", "--", "python", "job.py", R"(a "b" \ {})"}).status.code, 0);
  EXPECT_EQ(answer({"run", "calm==1.0", "--no-diagnose"}, 1)["verdict"], "grows");
  const StringMap before = snapshot(folder);
  EXPECT_EQ(membisect({"init", "--", "true"}).status.code, 2);
  EXPECT_EQ(snapshot(folder), before);
}

TEST_F(FirstUse, NoColorKeepsATerminalFreeOfEscapes) {
  variables["TERM"] = "xterm";
  for (const char* plain : {"", "1"}) {
    variables["NO_COLOR"] = plain;
    Command shown = command({"env", "show", "calm==1.0"});
    shown.arguments.insert(shown.arguments.begin(),
                           {TEST_PYTHON, "-c", "import pty, sys; pty.spawn(sys.argv[1:])"});
    const std::string text = run_captured(shown).out;
    EXPECT_THAT(text, HasSubstr("calm 1.0"));
    EXPECT_EQ(contains(text, "\033"), *plain == '\0') << text;
  }
}

}  // namespace
}  // namespace membisect
