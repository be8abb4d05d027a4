#include <fmt/format.h>

#include "model/text.hpp"
#include "tests/e2e/snapshot/public_files.hpp"

namespace membisect {
namespace {

class Inspect : public Sandbox {
 protected:
  /// Runs Python with made_snapshot's names.
  void make(const std::string& script) const {
    Command python{{TEST_PYTHON, "-BSc", "from made_snapshot import *\n" + script}, variables, folder};
    python.environment["PYTHONPATH"] = SOURCE_DIR "/tests/e2e/snapshot";
    const Output output = run_captured(python);
    ASSERT_TRUE(output.status.succeeded()) << output.errors;
  }

  [[nodiscard]] Json inspected(const std::string& script, int exit_code) const {
    make(script);
    return answer({"inspect", "job.pickle"}, exit_code);
  }

  [[nodiscard]] std::string refusal_of(Words arguments) const {
    arguments.insert(arguments.begin(), "inspect");
    const Output output = membisect(arguments);
    EXPECT_EQ(output.status.code, 2) << output.out;
    return output.errors;
  }
};

TEST_F(Inspect, PublicSnapshotsGiveTheirFigures) {
  const fs::path files = public_files("snapshots");
  if (!fs::exists(files)) GTEST_SKIP() << without_public_files;
  const Json all = Json::parse(read_file(files / "expected.json"));
  ASSERT_FALSE(all.empty());
  for (const auto& [name, expected] : all.items()) {
    SCOPED_TRACE(name);
    const Json result = answer({"inspect", files / name}, 0);
    for (const char* key :
         {"final_reserved_bytes", "final_allocated_bytes", "complete_history", "event_counts"})
      EXPECT_EQ(result[key], expected[key]) << key;
    ASSERT_EQ(result["devices"].size(), 1);
    for (const auto& [key, figure] : expected["devices"][0].items())
      EXPECT_EQ(result["devices"][0][key], figure) << key;
  }
}

TEST_F(Inspect, PublicLogsAreRead) {
  const fs::path files = public_files("gpu-logs");
  if (!fs::exists(files)) GTEST_SKIP() << without_public_files;
  const Json headed = answer({"inspect", files / "with_header.csv"}, 0)["devices"][0];
  EXPECT_EQ(headed["peak_used_bytes"], 1094 * mib);
  EXPECT_EQ(headed["total_bytes"], 32 * gib);
  const Json bare = answer({"inspect", files / "no_header.csv"}, 0);
  EXPECT_EQ(bare["devices"][0]["peak_used_bytes"], 20137 * mib);
  EXPECT_THAT(bare["notes"][0], HasSubstr("column 4 is taken as the memory in use"));
}

TEST_F(Inspect, FindsALeakAndItsLineInEveryProtocolAndInAPartialHistory) {
  make(R"(card = train(40, kept=10 * MIB)
for protocol in 2, 3, 4, 5:
    dump(card.snapshot(), f"{protocol}.pickle", protocol)
dump(card.snapshot(last=500), "partial.pickle"))");
  for (const std::string name : {"2", "3", "4", "5", "partial"}) {
    const Json result = answer({"inspect", name + ".pickle"}, 1);
    EXPECT_EQ(result["findings"][0]["bytes_per_step"], 10 * mib) << name;
    EXPECT_EQ(result["findings"][0]["site"], "train.py:10") << name;
    EXPECT_EQ(result["devices"][0]["peak_requested_bytes"], (40 + 12 + 120 + 400) * mib) << name;
    EXPECT_EQ(result["complete_history"], name != "partial");
  }
  EXPECT_THAT(membisect({"inspect", "4.pickle"}).out,
              HasSubstr("400.0 MiB      40 blocks  train.py:10 in <module>"));
}

TEST_F(Inspect, HealthyStepsAreFlatAlsoWhenItEndsAtThePeak) {
  const Json result = inspected("card = train(20)\ncard.forward()\ndump(card.snapshot())", 0);
  EXPECT_EQ(result["verdict"], "flat");
  EXPECT_EQ(result["devices"][0]["steps"], 20);
  EXPECT_THAT(result["findings"], IsEmpty());
}

TEST_F(Inspect, APassThroughLayersIsNotCalledALeak) {
  const Json result = inspected("card = Card()\ncard.forward(48)\ndump(card.snapshot())", 125);
  EXPECT_THAT(result["reason"], HasSubstr("most at model.py:5, but no steps are marked"));
  EXPECT_THAT(result["findings"], IsEmpty());
}

TEST_F(Inspect, FewStepsAreNeitherFlatNorALeak) {
  EXPECT_EQ(inspected("dump(train(4).snapshot())", 0)["verdict"], nullptr);
  EXPECT_THAT(inspected("dump(train(4, kept=10 * MIB).snapshot())", 125)["reason"],
              HasSubstr("4 steps are too few"));
}

TEST_F(Inspect, TheOptimizerMarksStepsWhereThereAreNoFrames) {
  const Json result = inspected(R"(card = Card()
for _ in range(12):
    card.free(*[card.alloc(20 * MIB) for _ in range(5)][1:])
    card.optimizer_step()
dump(card.snapshot()))",
                                1);
  EXPECT_EQ(result["findings"][0]["bytes_per_step"], 20 * mib);
  EXPECT_EQ(result["findings"][0]["site"], nullptr);
}

TEST_F(Inspect, GrowingSizesAreFragmentationButAnOlderReserveIsNot) {
  const Json finding = inspected(R"(card = Card()
for step in range(30):
    card.free(card.alloc((100 + 2 * step) * MIB, "train.py:4:<module>"))
dump(card.snapshot())
for step in range(30):
    card.free(card.alloc(100 * MIB, "train.py:6:<module>"))
dump(card.snapshot(last=90), "later.pickle"))",
                                 1)["findings"][0];
  EXPECT_EQ(finding["kind"], "fragmentation");
  EXPECT_EQ(finding["bytes"], (3870 - 158) * mib);
  EXPECT_EQ(finding["site"], "train.py:4");
  EXPECT_THAT(answer({"inspect", "later.pickle"}, 0)["findings"], IsEmpty());
}

TEST_F(Inspect, OnlyAnOomThatEndedTheHistoryIsTheVerdict) {
  const Json result = inspected(R"(card = train(10)
card.note("oom", ["train.py:12:<module>"], size=900 * MIB, device_free=MIB)
dump(card.snapshot())
card.forward()
dump(card.snapshot(), "recovered.pickle"))",
                                1);
  EXPECT_EQ(result["verdict"], "oom");
  EXPECT_EQ(result["ooms"][0]["site"], "train.py:12");
  EXPECT_EQ(result["findings"][0]["bytes"], 940 * mib);
  EXPECT_EQ(answer({"inspect", "recovered.pickle"}, 0)["verdict"], "flat");
}

TEST_F(Inspect, ReadsOldLayoutsAndOtherDevices) {
  const Json result = inspected(R"(frames = [dict(filename="C:\\Lib\\site-packages\\a.py", line=1, name="f"),
          dict(filename="C:\\job\\\x1b[2J.py", line=7, name="g")]
blocks = [dict(size=1024, state="active_allocated", history=[dict(addr=4096, real_size=1000, frames=frames)]),
          dict(size=2 * MIB - 1024, state="inactive")]
dump([dict(device=3, address=4096, total_size=2 * MIB, stream=2**64 - 1, segment_type="small", blocks=blocks)]))",
                                0);
  const Json& device = result["devices"][0];
  EXPECT_EQ(device["device"], 3);
  EXPECT_EQ(device["peak_reserved_bytes"], nullptr);
  EXPECT_EQ(device["stranded_bytes"], 2 * mib - 1024);
  EXPECT_EQ(device["sites"][0]["bytes"], 1000);
  EXPECT_THAT(membisect({"inspect", "job.pickle"}).out, HasSubstr("C:\\job\\\\x1b[2J.py:7 in g"));
}

TEST_F(Inspect, ComparesTwoSnapshotsByLine) {
  make(R"(dump(train(3, kept=10 * MIB).snapshot(last=0), "early.pickle")
dump(train(9, kept=10 * MIB).snapshot(last=0), "late.pickle"))");
  const Json result = answer({"inspect", "late.pickle", "--against", "early.pickle"}, 1);
  EXPECT_EQ(result["findings"][0]["bytes"], 60 * mib);
  EXPECT_EQ(result["findings"][0]["site"], "train.py:10");
  EXPECT_EQ(result["against"]["changes"].size(), 1);
  const Output reversed = membisect({"inspect", "early.pickle", "--against", "late.pickle"});
  EXPECT_EQ(reversed.status.code, 0);
  EXPECT_THAT(reversed.out, HasSubstr("Less       -60.0 MiB      -6 blocks  train.py:10"));
}

TEST_F(Inspect, RunsNothingInAPickleAndNamesWhatIsWrongWithAFile) {
  make(R"(class Writes:
    def __reduce__(self):
        return open, ("ran", "w")
for protocol in 2, 4:
    dump(dict(segments=[Writes()]), f"code{protocol}", protocol)
dump(dict(weights=[1.5]), "other")
blocks = [dict(size=0, state="inactive")] * 20000
dump([dict(address=0, total_size=0, blocks=blocks)] * 20000, "endless")
dump(train(3).snapshot()))");
  const std::string whole = read_file(folder / "job.pickle");
  write("cut", whole.substr(0, whole.size() / 2));
  write("newer", "\x80\x06" + whole.substr(2));
  write("packed", "\x1f\x8b\x08");
  write("empty", "");
  write("notes", "epoch 1, loss 0.5\n");
  for (const auto& [file, why] : {std::pair("code2", "nothing was run"),
                                  {"code4", "nothing was run"},
                                  {"other", "has no valid 'segments'"},
                                  {"endless", "repeats the same blocks"},
                                  {"cut", "is cut short"},
                                  {"newer", "has pickle protocol 6"},
                                  {"packed", "gunzip"},
                                  {"empty", "is empty"},
                                  {"notes", "has no CUDA OOM message"},
                                  {"absent", "No such file"},
                                  {".", "is not a plain file"}})
    EXPECT_THAT(refusal_of({file}), HasSubstr(why));
  EXPECT_FALSE(fs::exists(folder / "ran"));
  EXPECT_THAT(refusal_of({"job.pickle", "--against", "notes"}), HasSubstr("notes is not one"));
  fs::resize_file(folder / "cut", 5 * gib);
  EXPECT_THAT(refusal_of({"cut"}), HasSubstr("4 GiB or more"));
}

TEST_F(Inspect, LogsReadAlikeHoweverTheyAreSaved) {
  for (const char* sample : {"ranks.log", "two_cards.csv", "headless.csv"}) {
    const std::string text = read_file(fs::path(SOURCE_DIR "/tests/fuzz/seeds/log") / sample);
    const auto outcome = [&](const std::string& bytes) {
      write("log", bytes);
      Json result = Json::parse(membisect({"inspect", "log", "--json"}).out);
      for (Json& oom : result["ooms"]) oom.erase("line");
      return result;
    };
    const auto with_line_ends = [&](std::string_view end) {
      return fmt::format("{}", fmt::join(split(text, '\n'), end));
    };
    std::string wide = "\xFF\xFE";
    for (const char letter : with_line_ends("\r\n")) wide += {letter, '\0'};
    const Json plain = outcome(text);
    for (const std::string& saved :
         {"\xEF\xBB\xBF" + text, wide, with_line_ends("\r\n"), "    " + with_line_ends("\n    "),
          with_line_ends("\n\n"), "Memory, as of Monday\n```\n" + text})
      EXPECT_EQ(outcome(saved), plain) << sample;
  }
}

}  // namespace
}  // namespace membisect
