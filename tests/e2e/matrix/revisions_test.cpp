#include "harness/util/diff_line_map.hpp"
#include "harness/util/git_repository.hpp"
#include "tests/e2e/matrix/support.hpp"

namespace membisect {
namespace {

class Revision : public Project {
 protected:
  /// Each commit moves the loop down a line.
  std::string commit_job(const std::string& subject) {
    header_ += "# " + subject + "\n";
    write("job.py", header_ +
                        "import model\nsize = int(open('data/size').read())\nfor _ in range(100):\n"
                        "    model.step(size)\n    open('data/size', 'w').write('0')\n");
    return commit(subject);
  }

  void write_model(const char* kept, const fs::path& file = "model.py") const {
    write(file, std::string("kept = []\ndef step(size):\n    kept.append(") + kept + ")\n");
  }

  std::string start() {
    write(".gitignore", "data/\n");
    write("data/size", "50000");
    write_model("None");
    return commit_job("first");
  }

  Json bisect_revisions(const std::string& good, const std::string& bad, int exit_code = 0) {
    return answer({"--good", "calm==1.0" + good, "--bad", "calm==1.0" + bad, "--no-reduce", "--no-diagnose",
                   "--", "python", "job.py"},
                  exit_code);
  }

 private:
  std::string header_;
};

using FullRevision = Revision;

TEST_F(Revision, AChangedLockFileThatWasNotInstalledClearsNothing) {
  write("uv.lock", "version = 1\n");
  const std::string good = start();
  write("uv.lock", "version = 1\nrevision = 2\n");
  commit("Refresh the lock");
  EXPECT_THAT(bisect_revisions(",rev=" + good, "", 125)["reason"], HasSubstr("uv.lock changed between"));
}

TEST_F(Revision, TheGuiltyCommitIsFoundInAMergedBranchAndNothingIsTouched) {
  start();
  git({"tag", "--annotate", "--message=old", "v1"});
  git({"switch", "--quiet", "--create", "topic"});
  const std::string parent = commit_job("harmless");
  write_model("bytearray(size)");
  const std::string guilty = commit_job("Keep every batch");
  commit_job("harmless too");
  git({"switch", "--quiet", "main"});
  commit("elsewhere");
  git({"merge", "--quiet", "--no-edit", "topic"});
  write("job.py", "# not committed\n" + text_of("job.py"));
  StringMap before = snapshot(folder);

  const Json result = bisect_revisions(",rev=v1", "");
  EXPECT_THAT(culprits_in(result), ElementsAre("rev " + parent + " -> " + guilty));
  EXPECT_THAT(result["reason"], HasSubstr("comes with 'Keep every batch'"));
  EXPECT_EQ(result["finding"]["step"], "job.py:8");
  EXPECT_EQ(snapshot(folder), before);
  EXPECT_TRUE(fs::is_empty(folder / ".membisect/revisions"));
}

TEST_F(FullRevision, UncommittedChangesFixesAndBrokenCommits) {
  const std::string first = start();
  write_model("bytearray(size)");
  const Json uncommitted = bisect_revisions(",rev=HEAD", "");
  EXPECT_THAT(culprits_in(uncommitted),
              ElementsAre(testing::StartsWith("rev " + first + " -> " + first + "+")));
  const std::string leaking = commit_job("leak");
  write_model("(");
  const std::string broken = commit_job("break");
  write_model("None");
  const std::string mended = commit_job("mend");
  const Json result = bisect_revisions(",rev=HEAD", ",rev=" + leaking);
  EXPECT_THAT(culprits_in(result), ElementsAre("rev " + mended + " -> " + leaking));
  EXPECT_EQ(result["culprits"][0]["skipped"], Json::array({broken}));
}

TEST_F(FullRevision, RunsOverSshAndInAContainer) {
  start();
  write_model("bytearray(size)");
  commit_job("leak");
  for (const std::string& runner : {start_sshd(), start_podman()}) {
    use_runner(runner);
    EXPECT_EQ(bisect_revisions(",rev=HEAD~", ",rev=HEAD")["outcome"], "found") << runner;
  }
}

TEST_F(Revision, SourceThatComesFromTheWorkTreeIsNeverTakenForTheRevisions) {
  start();
  fs::remove(folder / "model.py");
  write_model("None", "src/model.py");
  commit("calm");
  write_model("bytearray(size)", "src/model.py");
  // As an editable install does.
  const Words run{"run", "calm==1.0,rev=HEAD", "--no-diagnose", "--", "python", "job.py"};
  fs::create_directories(outside / "site");
  write_file(outside / "site/sitecustomize.py",
             "import sys\nsys.path.append('" + (folder / "src").string() + "')\n");
  variables["PYTHONPATH"] = outside / "site";
  EXPECT_THAT(answer(run, 125)["reason"], HasSubstr("src/model.py was loaded from the work tree"));
  variables["PYTHONPATH"] = folder / "src";
  EXPECT_EQ(answer(run, 0)["verdict"], "flat");
}

TEST_F(Revision, WhatCannotBeCheckedOutIsRefusedWithTheRemedy) {
  const auto complaint = [&](const std::string& rev, const char* option = "--json") {
    const Output output = membisect({"run", "rev=" + rev, option, "--", "python", "job.py"});
    EXPECT_EQ(output.status.code, 2);
    return output.errors;
  };
  EXPECT_THAT(complaint("HEAD"), HasSubstr("a repository that holds"));
  start();
  EXPECT_THAT(complaint("v9"), HasSubstr("has no commit 'v9'"));
  EXPECT_THAT(complaint("--output=x"), HasSubstr("is no revision"));
  EXPECT_THAT(complaint("HEAD", "--in-place"), HasSubstr("leave out that or 'rev'"));
}

TEST_F(Revision, ThePathBetweenTwoGoesFromParentToChildEitherWay) {
  const std::string root = commit("root");
  const std::string left = commit("left");
  const std::string left_tip = commit("left tip");
  git({"switch", "--quiet", "--detach", root});
  const std::string right = commit("right");
  const std::string right_tip = commit("right tip");
  const GitRepository repository = GitRepository::holding(folder).value();
  EXPECT_THAT(repository.between(left_tip, root), ElementsAre(left));
  EXPECT_THAT(repository.between(left_tip, right_tip), ElementsAre(left, root, right));
  EXPECT_THAT(repository.between(root, right_tip + "+1"), ElementsAre(right, right_tip));
  EXPECT_THAT(repository.between(root, left), IsEmpty());
}

TEST_F(Revision, ACheckoutHasItsSubmodulesAndWhatArchivesLeaveOut) {
  write(".gitattributes", "* export-ignore\n");
  commit("outer");
  folder /= "inner";
  write("version", "1");
  commit("one");
  folder = folder.parent_path();
  const std::string wanted = commit("with the submodule");
  write("inner/version", "2");
  git({"-C", "inner", "commit", "--quiet", "--all", "--message=two"});
  GitRepository::holding(folder)->write_out(wanted, outside / "copy", outside);
  EXPECT_EQ(read_file_if_exists(outside / "copy/inner/version"), "1");
  EXPECT_TRUE(fs::exists(outside / "copy/.gitattributes"));
}

TEST_F(Revision, LoopsAreFollowedThroughEditsMovesAndRenames) {
  const std::string padding = "a = 1\nb = 2\nc = 3\nd = 4\ne = 5\nf = 6\ng = 7\n";
  write("my job.py",
        "for a in b:\n  pass\nfor c in d:\n  x = 1\nfor e in f:\n  y = 2\nz = 3\nwhile gone:\n  pass\n");
  write("old.py", padding + "for g in h:\n  pass\n");
  const std::string before = commit("before");
  write("my job.py", "import os\ndef main():\n  for a in b:\n    pass\nfor c in tqdm(d):\n  x = 1\nz = 3\n");
  write("other.py", "def moved():\n    for e in f:\n        y = 2\n");
  fs::rename(folder / "old.py", folder / "new.py");
  const DiffLineMap moves(GitRepository::holding(folder)->python_changes(before, commit("after")));
  EXPECT_EQ(moves.follow({"my job.py", 1}), (SourceLine{"my job.py", 3}));
  EXPECT_EQ(moves.follow({"my job.py", 3}), (SourceLine{"my job.py", 5}));
  EXPECT_EQ(moves.follow({"my job.py", 5}), (SourceLine{"other.py", 2}));
  EXPECT_EQ(moves.follow({"my job.py", 8}), std::nullopt);
  EXPECT_EQ(moves.follow({"old.py", 8}), (SourceLine{"new.py", 8}));
  EXPECT_EQ(moves.follow({"same.py", 4}), (SourceLine{"same.py", 4}));
}

}  // namespace
}  // namespace membisect
