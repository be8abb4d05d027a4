#include "model/text.hpp"
#include "tests/support/rig.hpp"

namespace membisect {
namespace {

class Cache : public Sandbox {
 protected:
  // --downloads must not reach the machine's own.
  Cache() { variables["CONDA_PKGS_DIRS"] = outside / "conda"; }

  void use(const std::string& env) const {
    const Output output = membisect({"run", env, "--", "python", "-c", "for _ in range(50): pass"});
    ASSERT_EQ(output.status.code, 0) << output.errors << output.out;
  }

  /// The last package of each entry.
  static Words packages_of(const Json& entries) {
    Words packages;
    for (const Json& entry : entries)
      packages.emplace_back(trimmed(split(entry["contents"].get<std::string>(), ',').back()));
    return packages;
  }

  [[nodiscard]] Words cached() const { return packages_of(answer({"env", "list"}, 0)["entries"]); }
};

TEST_F(Cache, ListsSizesAndPrunesTheLeastRecentlyUsed) {
  for (const char* env : {"calm==1.0", "calm==2.0", "calm==1.0"}) use(env);
  const Json listed = answer({"env", "list"}, 0);
  ASSERT_THAT(packages_of(listed["entries"]), ElementsAre("calm 2.0", "calm 1.0"));
  const Json& newest = listed["entries"][1];
  EXPECT_EQ(newest["bytes"], std::stoll(run_captured({{"du", "-s", "-B1", newest["path"]}}).out));

  EXPECT_EQ(answer({"env", "prune", "--dry-run"}, 0)["removed"].size(), 2);
  EXPECT_THAT(answer({"env", "prune", "--unused", "1"}, 0)["removed"], IsEmpty());
  EXPECT_THAT(membisect({"env", "prune", "--to", "10"}).errors, HasSubstr("write it like 10G"));
  const Json pruned = answer({"env", "prune", "--to", newest["bytes"].dump() + "B"}, 0);
  EXPECT_THAT(packages_of(pruned["removed"]), ElementsAre("calm 2.0"));
  EXPECT_EQ(pruned["freed_bytes"], listed["entries"][0]["own_bytes"]);
  EXPECT_THAT(cached(), ElementsAre("calm 1.0"));

  EXPECT_THAT(membisect({"env", "prune", "--downloads"}).out, HasSubstr("Removed 1 folder"));
  EXPECT_FALSE(fs::exists(outside / "uv/archive-v0"));
  EXPECT_THAT(cached(), IsEmpty());
}

TEST_F(Cache, KeepsWithinItsLimitButSparesWhatAnotherRunUses) {
  write("job.py", R"(import os, sys, time
open(sys.argv[1] + "/waiting", "w").close()
while not os.path.exists(sys.argv[1] + "/go"):
    time.sleep(0.02)
import second
for _ in range(50):
    second.step()
)");
  const Descriptor output = memory_file();
  Child other(command({"run", "second==1.0", "--keep-writes", outside, "--", "python", "job.py", outside}),
              output, output);
  ASSERT_TRUE(eventually([&] { return fs::exists(outside / "waiting"); }));
  const Json pruned = answer({"env", "prune"}, 0);
  EXPECT_THAT(pruned["removed"], IsEmpty());
  EXPECT_THAT(packages_of(pruned["in_use"]), ElementsAre("second 1.0"));
  EXPECT_THAT(membisect({"env", "prune", "--downloads"}).errors, HasSubstr("wait for it to end"));

  variables["MEMBISECT_CACHE_LIMIT"] = "1B";
  for (const char* env : {"calm==1.0", "calm==2.0"}) use(env);
  EXPECT_THAT(cached(), ElementsAre("second 1.0", "calm 2.0"));
  write_file(outside / "go", "");
  ASSERT_TRUE(eventually([&] { return other.ends_within(0); }));
  EXPECT_TRUE(other.finish().succeeded()) << read_file_if_exists(output.path()).value_or("");

  variables["MEMBISECT_CACHE_LIMIT"] = "50";
  EXPECT_THAT(membisect({"run", "calm==1.0", "--", "true"}).errors, HasSubstr("write it like 50G"));
}

TEST_F(Cache, IsNotCountedAnewForPackagesThatEnvironmentsShare) {
  fs::copy(BUILD_DIR "/tests/index", outside / "index", fs::copy_options::recursive);
  run_captured({{TEST_PYTHON, "-c",
                 "import sys, zipfile\nwith zipfile.ZipFile(sys.argv[1], 'w') as wheel, "
                 "zipfile.ZipFile(sys.argv[2]) as small:\n"
                 "    wheel.writestr('weights', b'1' * (30 << 20))\n"
                 "    for name in small.namelist():\n"
                 "        wheel.writestr(name, small.read(name) + b'weights,,\\n' * name.endswith('RECORD'))",
                 outside / "index/calm/calm-1.0-py3-none-any.whl",
                 BUILD_DIR "/tests/index/calm/calm-1.0-py3-none-any.whl"}});
  variables["UV_DEFAULT_INDEX"] = "file://" + (outside / "index").string();
  variables["MEMBISECT_CACHE"] = outside / "shared";
  variables["MEMBISECT_CACHE_LIMIT"] = "50M";
  for (const char* env : {"calm==1.0", "calm==1.0,second==1.0", "calm==1.0,second==2.0"}) use(env);
  EXPECT_EQ(cached().size(), 3);
  EXPECT_FALSE(fs::exists(outside / "shared/.membisect-count"));

  variables["MEMBISECT_CACHE_LIMIT"] = "25M";
  use("calm==2.0");
  EXPECT_THAT(cached(), ElementsAre("calm 2.0"));
}

TEST_F(Cache, RefusesADownloadThatCannotFit) {
  if (!run_captured({{"unshare", "-Urm", "true"}}).status.succeeded()) GTEST_SKIP() << "no user namespaces";
  for (const char* made : {"index", "small"}) fs::create_directories(outside / made);
  fs::copy(BUILD_DIR "/tests/index/calm", outside / "index/calm");
  run_captured({{TEST_PYTHON, "-c",
                 "import sys, zipfile\nwith zipfile.ZipFile(sys.argv[1], 'a') as wheel:\n"
                 "    wheel.writestr('weights', bytes(3 << 20))",
                 outside / "index/calm/calm-1.0-py3-none-any.whl"}});
  variables["UV_DEFAULT_INDEX"] = "file://" + (outside / "index").string();
  variables["MEMBISECT_CACHE"] = outside / "small";
  Command cramped = command({"run", "calm==1.0", "--", "true"});
  cramped.arguments.insert(cramped.arguments.begin(),
                           {"unshare", "-Urm", "sh", "-c",
                            R"(mount -t tmpfs -o size=2m small "$MEMBISECT_CACHE" && exec "$@")", "sh"});
  const Output output = run_captured(cramped);
  EXPECT_EQ(output.status.code, 3);
  EXPECT_THAT(output.errors, testing::ContainsRegex("for a download of 3.0 MiB, .* run membisect env prune"));
}

}  // namespace
}  // namespace membisect
