// The cache in a folder that has the user's own things, and caches that earlier releases made.

#include "tests/support/rig.hpp"

namespace membisect {
namespace {

class SharedCache : public Rig {
 protected:
  SharedCache() { variables["CONDA_PKGS_DIRS"] = outside / "conda"; }

  void put(const Words& files, const std::string& content = "") const {
    for (const std::string& file : files) write(cache / file, content);
  }

  void build(const std::string& env) const {
    const Output output = membisect({"run", env, "--", "python", "-c", "for _ in range(50): pass"});
    ASSERT_EQ(output.status.code, 0) << output.errors << output.out;
  }

  [[nodiscard]] std::set<std::string> listed() const {
    std::set<std::string> paths;
    const Json entries = answer({"env", "list"}, 0)["entries"];
    for (const Json& entry : entries)
      paths.insert(fs::path(entry["path"].get<std::string>()).lexically_relative(cache));
    return paths;
  }

  void expect_unchanged(const StringMap& before) const {
    EXPECT_THAT(snapshot(cache), testing::IsSupersetOf(before));
  }

  const fs::path cache = outside / "the cache";
  const std::string hex = std::string(32, 'a');
};

TEST_F(SharedCache, LeavesTheUsersThingsUnlistedUncountedAndUntouched) {
  const Words theirs{"envs/thesis",
                     "envs/" + hex,
                     "conda/base",
                     "pythons/3.11",
                     "companions/x",
                     "repositories/work",
                     "images/cats",
                     "layers/uv",
                     "layers/" + hex,
                     "compiler",
                     "bytecode",
                     "kits/first",
                     "scratch/scratch-backup",
                     "points-1/thesis"};
  for (const std::string& name : theirs) put({name + "/data"}, std::string(1 << 20, 'x'));
  // Earlier releases left such files beside anything. A copy of an entry has its marker.
  put({"last-count", "envs/" + hex + ".use", "compiler.use", "compiler.lock",
       "envs/copy/.membisect-complete"});
  write(outside / "elsewhere/.membisect-complete", "");
  fs::create_directory_symlink(outside / "elsewhere", cache / "conda" / hex);
  do_run({TEST_PYTHON, "-m", "venv", "--without-pip", cache / "envs/mine"});
  const StringMap before = snapshot(cache);

  variables["MEMBISECT_CACHE_LIMIT"] = "900K";
  for (const char* env : {"calm==1.0", "calm==2.0"}) build(env);
  EXPECT_EQ(listed().size(), 2);
  variables["MEMBISECT_CACHE_LIMIT"] = "1B";
  build(cache / "envs/mine");
  EXPECT_THAT(listed(), testing::Contains("membisect-bytecode"));
  build("second==1.0");
  EXPECT_EQ(answer({"env", "prune", "--downloads"}, 0)["removed"].size(), 1);
  EXPECT_THAT(listed(), IsEmpty());

  expect_unchanged(before);
  EXPECT_TRUE(fs::exists(outside / "elsewhere/.membisect-complete"));
  for (const std::string& name : theirs)
    EXPECT_EQ(std::distance(fs::directory_iterator(cache / name), {}), 1) << name;
  for (const char* lock : {"envs/thesis.use", "envs/mine.use", "bytecode.use", "scratch/sweep.lock"})
    EXPECT_FALSE(fs::exists(cache / lock)) << lock;
}

TEST_F(SharedCache, RebuildsWhatWasCutShortAndRefusesToReplaceAnythingElse) {
  build("calm==1.0");
  const fs::path entry = cache / *listed().begin();
  fs::remove(entry / ".membisect-complete");
  write(entry / "half", "");
  build("calm==1.0");
  EXPECT_FALSE(fs::exists(entry / "half"));

  remove_tree(entry.parent_path());
  write(entry / "notes", "mine");
  const Output refused = membisect({"run", "calm==1.0", "--", "true"});
  EXPECT_EQ(refused.status.code, 2);
  EXPECT_THAT(refused.errors, testing::AllOf(HasSubstr(entry.string()), HasSubstr("move that away")));
  EXPECT_EQ(snapshot(entry.parent_path()).size(), 2);
}

TEST_F(SharedCache, ListsAndPrunesTheLayoutOfEarlierReleases) {
  std::set<std::string> entries{
      "envs/" + hex,         "conda/" + hex,  "pythons/3.9", "companions/recorder-" + hex,
      "repositories/" + hex, "images/" + hex, "compiler"};
  for (const std::string& name : entries) put({name + "/.membisect-complete", name + ".lock", name + ".use"});
  const std::string cut_short = "envs/" + std::string(32, 'b');
  put({cut_short + "/pyvenv.cfg", cut_short + ".lock", cut_short + ".use"});
  put({"layers/" + hex + "/answers/one", "layers/" + hex + ".use"});
  entries.insert({cut_short, "layers/" + hex});
  EXPECT_EQ(listed(), entries);
  EXPECT_EQ(answer({"env", "prune"}, 0)["removed"].size(), entries.size());
  for (const std::string& name : entries) EXPECT_FALSE(fs::exists(cache / name)) << name;
  EXPECT_THAT(listed(), IsEmpty());
}

TEST_F(SharedCache, IsNotClearedWithDownloadsThatShareItsFolder) {
  variables["UV_CACHE_DIR"] = cache;
  put({"thesis/data"});
  const Output refused = membisect({"env", "prune", "--downloads"});
  EXPECT_EQ(refused.status.code, 2);
  EXPECT_THAT(refused.errors, HasSubstr("thesis"));
  EXPECT_TRUE(fs::exists(cache / "thesis/data"));
}

}  // namespace
}  // namespace membisect
