#include "harness/store/matrix_store.hpp"

#include <thread>

#include "bisect/matrix/cell_report.hpp"
#include "model/errors.hpp"
#include "reports/matrix/matrix_report.hpp"
#include "tests/e2e/matrix/support.hpp"
#include "tests/support/made_cell_runs.hpp"

namespace membisect {
namespace {

class Histories : public Project {
 protected:
  void load(const std::string& fixture) {
    do_run({TEST_PYTHON, "-c",
            "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(open(sys.argv[2]).read())",
            folder / "results.db", SOURCE_DIR "/tests/fixtures/" + fixture});
  }

  /// Both fixtures hold the same two nights.
  static void expect_the_fixtures_regression(MatrixStore& history) {
    const CellReport report = report_on({"job", "e"}, "job-e", history, usual_tolerance);
    EXPECT_THAT(report.cell_state.statuses, ElementsAre(Status::baseline, Status::regressed));
    EXPECT_EQ(report.environment.value().pip.at("leaky").version, "1.11");
    EXPECT_THAT(matrix_text({report}, ""), HasSubstr("Culprit   leaky 1.8 -> 1.10"));
  }

  const CellKey cell_key{"train", "cpu"};
};

TEST_F(Histories, ADatabaseOfVersion1IsMigratedWithAllItHeld) {
  load("results-v1.sql");
  std::vector<std::jthread> openers;
  openers.reserve(4);
  for (int day = 0; day < 4; ++day) {
    openers.emplace_back([&, day] {
      Store store(folder);
      MatrixStore(store).add({{cell_key, night_on(day, gib)}});
    });
  }
  openers.clear();
  Store store(folder);
  EXPECT_EQ(store.results().size(), 2);
  EXPECT_EQ(MatrixStore(store).cell_runs_of(cell_key).size(), 4);
}

TEST_F(Histories, ADatabaseOfVersion2OpensWhole) {
  load("results-v2.sql");
  Store store(folder);
  MatrixStore history(store);
  expect_the_fixtures_regression(history);
}

TEST_F(Histories, ANightsFileOfVersion1IsAddedOnceInAnyOrder) {
  std::vector<CellRunRecord> records = records_in(text_of(SOURCE_DIR "/tests/fixtures/nights-v1.json"), "");
  Store store(folder);
  MatrixStore history(store);
  CellRunRecord before_its_bisect = records.at(1);
  before_its_bisect.bisect_document.clear();
  EXPECT_EQ(history.add({before_its_bisect}), 1);
  EXPECT_EQ(history.add(records), 1);
  EXPECT_EQ(history.add(records_in(nights_file_of(records), "")), 0);
  EXPECT_EQ(store.results().size(), 1);
  expect_the_fixtures_regression(history);
}

TEST_F(Histories, ANewerOrDamagedNightsFileIsRefused) {
  const Json whole = Json::parse(text_of(SOURCE_DIR "/tests/fixtures/nights-v1.json"));
  const std::vector<std::pair<std::string, Json>> damages{{"/version", 2},
                                                          {"/nights/1/id", "../x"},
                                                          {"/nights/1/bundle", "../../x"},
                                                          {"/nights/1/rev", "--output=x"},
                                                          {"/nights/1/verdict", "fine"},
                                                          {"/nights/1/time", "today"},
                                                          {"/nights/1/bisect", Json::object()},
                                                          {"/nights/1/figures/host.heap/peak", -1},
                                                          {"/nights/1/environment/pip", 3}};
  for (const auto& [place, value] : damages) {
    Json damaged = whole;
    damaged[Json::json_pointer(place)] = value;
    EXPECT_THROW(records_in(damaged.dump(), "the file"), UsageError) << place;
  }
}

TEST_F(Histories, WritersAtOnceLoseAndDoubleNothing) {
  std::vector<std::jthread> writers;
  writers.reserve(4);
  for (int writer = 0; writer < 4; ++writer) {
    writers.emplace_back([&, writer] {
      Store store(folder);
      for (int day = 0; day < 10; ++day)
        MatrixStore(store).add({{cell_key, night_on(5 * writer + day, gib), ResolvedEnv{"3.12"}}});
    });
  }
  writers.clear();
  Store store(folder);
  EXPECT_EQ(MatrixStore(store).cell_runs_of(cell_key).size(), 25);
}

TEST_F(Histories, UsersTextStaysTextInEveryReport) {
  const std::string text =
      "<script>'\"]]>&amp; | `x` @all\n# \x1b[31m\xFF\xEF\xBF\xBF'); DROP TABLE nights; --";
  CellRun cell_run = night_on(0, gib);
  cell_run.verdict = Verdict::broken;
  cell_run.reason = cell_run.log_tail = cell_run.origin.host = text;
  Store store(folder);
  MatrixStore history(store);
  history.add({{{text, text}, cell_run, ResolvedEnv{.vars = {{"x", text}}}}});
  const CellReports cells{report_on({text, text}, "id", history, usual_tolerance)};
  ASSERT_EQ(cells[0].cell_runs.at(0).reason, text);

  write("junit.xml", matrix_junit(cells));
  EXPECT_THAT(
      output_of(
          {TEST_PYTHON, "-c",
           "import sys, xml.etree.ElementTree as xml; print(xml.parse(sys.argv[1]).find('.//error').text)",
           folder / "junit.xml"}),
      HasSubstr("broken: <script>'\"]]>&amp; | `x` @all"));
  EXPECT_THAT(matrix_page(cells), Not(HasSubstr("<script")));
  EXPECT_THAT(matrix_summary(cells), HasSubstr("| `` <script>'\"]]>&amp; \\| `x` @all # \\x1b"));
  EXPECT_THAT(matrix_summary(cells), Not(HasSubstr("\n# ")));
  EXPECT_THAT(matrix_text(cells, ""), Not(HasSubstr("\x1b")));
  EXPECT_EQ(Json::parse(matrix_document(cells, ""))["cells"][0]["status"], "broken");
}

}  // namespace
}  // namespace membisect
