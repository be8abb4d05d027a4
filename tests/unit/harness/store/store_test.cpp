#include "harness/store/store.hpp"

#include <SQLiteCpp/SQLiteCpp.h>

#include "harness/analysis/series/series_format.hpp"
#include "harness/analysis/verdict/judge.hpp"
#include "model/errors.hpp"
#include "reports/json_report.hpp"
#include "reports/text_report.hpp"
#include "tests/support/sandbox.hpp"

namespace membisect {
namespace {

class Results : public Sandbox {
 protected:
  SQLite::Database database() {
    return {(folder / "results.db").string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE};
  }
  static bool any(const StringMap& /*stamps*/) { return true; }
};

TEST_F(Results, KeepATrialWithAnyTextInIt) {
  const std::string text = std::string("'); DROP TABLE trials; --\xFF\n") + '\0' + "end";
  const TrialRecord record{{.ending = Ending::crash, .problem = text, .log = folder / "logs/a.log"},
                           header_line("/x"),
                           {{text, "stamp"}}};
  Store(folder).add_trial(text, {.vars = {{"x", text}}}, record);
  Store store(folder);
  const TrialRecord found = store.find_trial(text, any).value();
  EXPECT_EQ(found.trial.problem, text);
  EXPECT_EQ(found.trial.ending, Ending::crash);
  EXPECT_EQ(found.trial.log, record.trial.log);
  EXPECT_EQ(found.input_stamps, record.input_stamps);
  EXPECT_FALSE(store.find_trial("another", any));
  EXPECT_FALSE(store.find_trial(text, [](const StringMap&) { return false; }));
}

TEST_F(Results, OfFormat1OpenWhole) {
  database().exec(read_file(SOURCE_DIR "/tests/fixtures/results-v1.sql"));
  Store store(folder);
  Words texts;
  for (const StoredResult& result : store.results())
    texts.push_back(text_of_result(stamped_document(result.document, result.id, result.created)));
  EXPECT_THAT(texts, ElementsAre(HasSubstr("Verdict   grows"), HasSubstr("Culprit   var.size 0 -> 100000")));
  const std::string question = database().execAndGet("SELECT question FROM trials WHERE id = 1").getString();
  EXPECT_EQ(judge(store.find_trial(question, any).value().trial).verdict, Verdict::grows);
}

TEST_F(Results, OfANewerFormatOrOfNoneAreRefusedUntouched) {
  database().exec("PRAGMA user_version = 99");
  const StringMap before = snapshot(folder);
  EXPECT_THAT([&] { const Store store(folder); },
              testing::ThrowsMessage<UsageError>(HasSubstr("newer membisect")));
  EXPECT_EQ(snapshot(folder), before);
  write("results.db", std::string(200, 'x'));
  EXPECT_THAT([&] { const Store store(folder); }, testing::ThrowsMessage<UsageError>(HasSubstr("--state")));
}

}  // namespace
}  // namespace membisect
