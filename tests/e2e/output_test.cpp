// --out, -o and --state where the user has files too.

#include "tests/support/rig.hpp"

namespace membisect {
namespace {

class Outputs : public Sandbox {
 protected:
  Outputs() { write_job("second"); }

  static Words search_into(const std::string& out) {
    return {"--good", "second==1.0", "--bad", "second==2.0", "--no-diagnose", "--no-newest",
            "--out",  out,           "--",    "python",      "job.py"};
  }

  /// With nothing changed, and no trial run.
  void expect_refusal(const Words& arguments, const fs::path& file) const {
    const auto state = [&] {
      return std::pair(snapshot(folder), fs::exists(folder / ".membisect/logs")
                                             ? snapshot(folder / ".membisect/logs")
                                             : StringMap());
    };
    const auto before = state();
    const Output output = membisect(arguments);
    EXPECT_EQ(output.status.code, 2) << file;
    EXPECT_THAT(output.errors, testing::AllOf(HasSubstr(file.string()), HasSubstr("another")));
    EXPECT_EQ(state(), before);
  }

  void expect_edit_refused(const Words& arguments, const fs::path& file) const {
    const std::string written = read_file(folder / file);
    write(file, written + "a note\n");
    expect_refusal(arguments, file);
    write(file, written);
  }

  void expect_exit(const Words& arguments, int code) const {
    const Output output = membisect(arguments);
    EXPECT_EQ(output.status.code, code) << output.errors;
  }
};

TEST_F(Outputs, ABundleReplacesNoFileOfTheUsers) {
  write("data.zip", "mine");
  expect_refusal(search_into("data"), "data.zip");
  expect_refusal(search_into("data/"), "data.zip");
  expect_refusal(search_into("data.zip/below"), "data.zip");
  for (const char* file : {"own/result.json", "own/ISSUE.md"}) write(file, "{}");
  expect_refusal(search_into("own"), "own/ISSUE.md");
  fs::create_symlink("nowhere", folder / "report.html");
  expect_refusal(search_into("."), "report.html");
}

TEST_F(Outputs, ABundleReplacesAnEarlierOneUnlessThatWasEdited) {
  write("out/notes.txt", "mine");
  for (int time = 0; time < 2; ++time) expect_exit(search_into("out"), 0);
  for (const char* file : {"out/ISSUE.md", "out/Containerfile", "out.zip"})
    expect_edit_refused(search_into("out"), file);
  write("out/repro.py", "mine");
  expect_refusal(search_into("out"), "out/repro.py");
  EXPECT_EQ(read_file_if_exists(folder / "out/notes.txt"), "mine");
  remove_tree(folder / "out");
  expect_exit(search_into("out"), 0);
}

TEST_F(Outputs, ABundleOfAnEarlierReleaseIsKnownByItsContent) {
  for (const std::string out : {"with-zip", "alone"}) {
    const fs::path zip = folder / (out + ".zip");
    fs::copy_file(SOURCE_DIR "/tests/fixtures/bundle-without-record.zip", zip);
    ASSERT_TRUE(run_captured({{TEST_PYTHON, "-m", "zipfile", "-e", zip, folder}}).status.succeeded());
    fs::rename(folder / "membisect-bundle", folder / out);
    if (out == "alone") fs::remove(zip);
    for (const char* file : {"/repro.py", "/ISSUE.md", "/requirements-bad.txt", "/Containerfile"})
      expect_edit_refused(search_into(out), out + file);
    EXPECT_EQ(answer(search_into(out), 0)["bundle"], (folder / out).string());
    EXPECT_FALSE(fs::exists(folder / out / "repro.py"));
  }
}

TEST_F(Outputs, ABundleGoesElsewhereWhenAFileAppearsDuringTheSearch) {
  write("job.py", "import second, time\ntime.sleep(1)\nfor _ in range(100):\n    second.step()\n");
  write(".membisect/bundles/1/ISSUE.md", "mine");
  const Descriptor output = memory_file();
  Child search(command(search_into("out")), output, output);
  ASSERT_TRUE(eventually([&] { return fs::exists(folder / ".membisect/logs"); }));
  write("out.zip", "mine");
  ASSERT_TRUE(eventually([&] { return search.ends_within(0.1); }));
  EXPECT_TRUE(search.finish().succeeded());
  EXPECT_THAT(read_file(output.path()), HasSubstr("out.zip, which membisect did not write"));
  for (const char* file : {"out.zip", ".membisect/bundles/1/ISSUE.md"})
    EXPECT_EQ(read_file_if_exists(folder / file), "mine");
  EXPECT_TRUE(fs::exists(folder / ".membisect/bundles/1-2/ISSUE.md"));
}

TEST_F(Outputs, APageReplacesOnlyAPage) {
  expect_exit({"run", "second==1.0", "--", "python", "job.py"}, 0);
  const Words page{"report", "1", "--out", "."};
  write("report.html", "<!DOCTYPE html>\n<html>\n</html>\n");
  expect_refusal(page, "report.html");
  fs::remove(folder / "report.html");
  for (int time = 0; time < 2; ++time) expect_exit(page, 0);
  fs::remove(folder / ".membisect-files");
  expect_exit(page, 0);
}

TEST_F(Outputs, TheMatrixReplacesOnlyItsOwnReport) {
  const auto use = [&](const std::string& release) {
    write("membisect.toml",
          "[matrix]\n[workload.job]\ncommand = ['python', 'job.py']\n[env.e]\npip.second = '==" + release +
              "'\n");
  };
  const Words night{"matrix", "--out", "out", "--no-reduce", "--no-diagnose"};
  use("1.0");
  const Words reports{"out/report.html", "out/summary.md", "out/report.json", "out/junit.xml",
                      "out/nights.json"};
  for (const std::string& file : reports) {
    write(file, "{}");
    expect_refusal(night, file);
    fs::remove(folder / file);
  }
  expect_exit(night, 0);
  use("2.0");
  const fs::path bundle = "out" / fs::path(answer(night, 1)["cells"][0]["bundle"].get<std::string>());
  const fs::path issue = fs::directory_iterator(folder / "out/issues")->path();
  for (const fs::path& file : {bundle / "ISSUE.md", fs::path(bundle.string() + ".zip"), issue})
    expect_edit_refused(night, file);

  const Words theirs{bundle / "notes.txt", "out/issues/membisect-notes.md", "out/bundles/other/ISSUE.md"};
  for (const std::string& file : theirs) write(file, "mine");
  // As an earlier release, or a CI system that drops hidden files, leaves it.
  fs::remove(folder / "out/.membisect-files");
  use("1.0");
  expect_exit(night, 0);
  for (const std::string& file : theirs) EXPECT_EQ(read_file_if_exists(folder / file), "mine");
  EXPECT_EQ(snapshot(folder / bundle).size(), 1);
  EXPECT_FALSE(fs::exists(issue));
}

TEST_F(Outputs, ARecordingReplacesNoLink) {
  fs::create_symlink(SOURCE_DIR "/tests/fixtures/recording-v1.rec", folder / "job.rec");
  expect_refusal({"record", "second==1.0", "-o", "job.rec", "--", "python", "job.py"}, "job.rec");
}

TEST_F(Outputs, AnotherProgramsDatabaseIsLeftAlone) {
  ASSERT_TRUE(
      run_captured({{TEST_PYTHON, "-c",
                     "import sqlite3; sqlite3.connect('results.db').execute('CREATE TABLE runs (x)')"},
                    variables,
                    folder})
          .status.succeeded());
  expect_refusal({"run", "second==1.0", "--state", ".", "--", "python", "job.py"}, "results.db");
}

}  // namespace
}  // namespace membisect
