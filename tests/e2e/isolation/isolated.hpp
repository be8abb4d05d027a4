#pragma once

#include <unistd.h>

#include "model/text.hpp"
#include "tests/support/sandbox.hpp"

namespace membisect {

/// Runs membisect in one of the ways of isolating, which the parameter names: with overlays, with the probe
/// alone, or with the probe on a kernel without Landlock. With "Nobody" in it, the user is not root.
class Isolated : public Sandbox, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (is("Nobody") && geteuid() != 0) GTEST_SKIP() << "the other cases run as a user already";
    if (!is("Overlay")) variables["MEMBISECT_NO_OVERLAY"] = "1";
    fs::create_directories(variables["HOME"] = outside / "home");
    for (const char* name : {"XDG_CACHE_HOME", "HF_HOME", "TORCH_HOME", "VIRTUAL_ENV"}) variables.erase(name);
    variables["PATH"] = "/usr/bin:/bin";
    // That user may not be able to reach the build.
    succeed({"cp", "-RL", BUILD_DIR "/bin", BUILD_DIR "/lib", outside});
    for (const char* name : {"habits.py", "random_changes.py"})
      fs::copy_file(fs::path(SOURCE_DIR "/tests/e2e/isolation") / name, outside / name);
    fs::copy_file(BUILD_DIR "/tests/e2e/isolation/static_writer", outside / "static_writer");
  }

  static bool is(const char* word) { return contains(GetParam(), word); }

  /// Gives the user those files. The folders above them stay root's, as on a cluster.
  void hand_over(const Words& paths) const {
    if (!is("Nobody")) return;
    fs::permissions(outside, fs::perms(0755));
    fs::create_directories(outside / "the cache");
    Words words{"chown", "-hR", "nobody:nogroup", folder, outside / "home", outside / "the cache"};
    words.insert(words.end(), paths.begin(), paths.end());
    succeed(words);
  }

  [[nodiscard]] Words as_user(Words words) const {
    if (is("Nobody"))
      words.insert(words.begin(), {"setpriv", "--reuid=nobody", "--regid=nogroup", "--groups=100"});
    if (is("Old")) words.insert(words.begin(), BUILD_DIR "/tests/e2e/isolation/without_landlock");
    return words;
  }

  /// What the command printed in a trial, which must have ended well.
  [[nodiscard]] std::string printed_by(const Words& command, const Words& options = {}) const {
    Words words{outside / "bin/membisect", "run", "current", "--json", "--no-diagnose"};
    for (const Words& part : {options, {"--"}, command}) words.insert(words.end(), part.begin(), part.end());
    const Output output = run_captured({as_user(words), variables, folder});
    if (output.out.empty()) return ADD_FAILURE() << output.errors, "";
    const Json result = Json::parse(output.out);
    const std::string log = read_file_if_exists(folder / result["log"].get<std::string>()).value_or("");
    EXPECT_EQ(result["observed"]["ended_by"], "exit") << log;
    return log;
  }

  /// Every file below the folder with its mode, owner, time and content.
  [[nodiscard]] std::string state_of(const fs::path& top) const {
    return succeed(
        {"sh", "-c",
         R"(find "$0" -name .membisect -prune -o -printf '%p %m %u %T@ %s %l\n' -type f -size -9M -exec cksum {} + | sort)",
         top});
  }

  std::string succeed(const Words& words) const {  // NOLINT(modernize-use-nodiscard)
    const Output output = run_captured({words, variables, outside});
    EXPECT_TRUE(output.status.succeeded()) << join(words, " ") << output.errors;
    return output.out;
  }
};

inline const auto all_ways =
    testing::Values("Overlay", "Probe", "Old", "OverlayNobody", "ProbeNobody", "OldNobody");

inline std::string way_of(const testing::TestParamInfo<std::string>& info) { return info.param; }

}  // namespace membisect
