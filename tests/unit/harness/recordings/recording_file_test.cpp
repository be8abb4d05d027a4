#include "harness/recordings/finishing.hpp"
#include "harness/recordings/outline.hpp"
#include "tests/support/made_recording.hpp"
#include "tests/support/sandbox.hpp"

namespace membisect::recording {
namespace {

class RecordingFile : public Sandbox {
 protected:
  [[nodiscard]] std::string refusal() const {
    try {
      outline_of(file);
      return "none";
    } catch (const Unreadable& error) {
      return error.what();
    }
  }

  [[nodiscard]] Numbers repeat_of(const std::function<void(Writer&, Number)>& body) const {
    write_steps(file, 20, body);
    const Repeat repeat = outline_of(file).ranks.at(0).repeat;
    return {repeat.first, repeat.end, repeat.threshold, repeat.shift};
  }

  const fs::path file = folder / "job.rec";
};

TEST_F(RecordingFile, TheSampleOfVersion1Opens) {
  const Outline outline = outline_of(SOURCE_DIR "/tests/fixtures/recording-v1.rec");
  EXPECT_EQ(outline.header.torch, "2.5.1");
  EXPECT_EQ(outline.ranks.size(), 2);
  EXPECT_EQ(outline.steps(), 12);
  EXPECT_EQ(outline.calls, 1654);
  EXPECT_TRUE(outline.can_repeat());
}

TEST_F(RecordingFile, CutAtAnyByteItHasItsWholeStepsOrSaysWhyNot) {
  write_steps(file, 6, replace_last);
  const std::string whole = read_file(file);
  Numbers counts;
  for (std::size_t size = 0; size < whole.size(); ++size) {
    write_file(file, whole.substr(0, size));
    if (const std::string why = refusal(); why != "none") {
      EXPECT_THAT(why, testing::AnyOf(HasSubstr("cut short"), HasSubstr("first line")));
      EXPECT_THAT(counts, IsEmpty());
    } else if (const Outline outline = outline_of(file); counts.empty() || counts.back() != outline.steps()) {
      EXPECT_TRUE(outline.is_cut_short);
      counts.push_back(outline.steps());
    }
  }
  EXPECT_THAT(counts, ElementsAre(1, 2, 3, 4, 5));
}

TEST_F(RecordingFile, AnyChangedByteIsNoticed) {
  write_steps(file, 3, replace_last);
  const std::string whole = read_file(file);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] ^= 0x41;
    write_file(file, changed);
    EXPECT_THAT(refusal(), HasSubstr("is damaged")) << at;
  }
}

TEST_F(RecordingFile, OneFromALaterReleaseOrPastALimitIsRefused) {
  write_file(file, "membisect-recording 2\n");
  EXPECT_EQ(refusal(), "has format 2, and this membisect reads up to 1");
  const auto with_argument = [&](const Value& value) {
    write_steps(file, 1, [&](Writer& writer, Number) { writer.write(Call{0, {value}}); });
    return refusal();
  };
  Value nested;
  for (int depth = 0; depth < 9; ++depth) nested = {.kind = Value::Kind::list, .items = {nested}};
  EXPECT_THAT(with_argument(nested), HasSubstr("more than 8 levels"));
  EXPECT_THAT(with_argument({.kind = Value::Kind::text, .text = std::string(5 << 20, 'x')}),
              HasSubstr("more than 4 MiB"));
  write_steps(file, 1, [](Writer& writer, Number) { writer.write(Call{7}); });
  EXPECT_THAT(refusal(), HasSubstr("an operator that it does not describe"));
}

TEST_F(RecordingFile, SteadyStepsRepeatWithTheirInheritedTensorsShifted) {
  EXPECT_THAT(repeat_of(replace_last), ElementsAre(2, 19, 2, 17));
}

TEST_F(RecordingFile, ARareEventIsRepeatedWithItsPeriod) {
  const auto every_fourth = [](Writer& writer, Number step) {
    replace_last(writer, step);
    if (step % 4 == 1) writer.write(Action{Action::Kind::empty_cache});
  };
  EXPECT_THAT(repeat_of(every_fourth), ElementsAre(7, 19, 7, 12));
}

TEST_F(RecordingFile, StepsThatStillGrowOrUseThingsUpAreNotRepeated) {
  const auto growing = [](Writer& writer, Number step) { writer.write(call_making(step + 2, step)); };
  EXPECT_EQ(repeat_of(growing).at(1), 0);
  const auto consuming = [](Writer& writer, Number step) {
    for (Number id = 2; step == 0 && id < 30; ++id) writer.write(call_making(id, 10));
    writer.write(dropping(step + 2));
  };
  EXPECT_EQ(repeat_of(consuming).at(1), 0);
}

TEST_F(RecordingFile, FinishingKeepsOneLoopsWholeStepsAndTheLastRelease) {
  const fs::path raw = folder / "raw";
  write_file(raw, first_line());
  const auto mark = [](Number loop, Number count) {
    return Hint{Hint::Kind::iteration, Id::none, loop, count};
  };
  const Hint released{Hint::Kind::released, Id{1}};
  for (const Number process : {100, 101}) {
    Writer writer(raw, process);
    for (const Event& event :
         std::vector<Event>{Operator{"aten::clone", "", {"self"}}, call_making(1, 10), mark(3, 1), released,
                            mark(4, 9), Hint{Hint::Kind::revived, Id{1}}, call_making(2, 10, 1), released,
                            mark(3, 2), call_making(3, 10)})
      writer.write(event);
    writer.flush();
  }
  finish_recording(raw, {101, {{101, 3}}}, file);
  std::string story;
  Reader reader(file, 1);
  while (const auto event = reader.next()) {
    const auto* action = std::get_if<Action>(&*event);
    story += action != nullptr
                 ? std::array{"step ", "end", "drop "}.at(static_cast<std::size_t>(action->kind))
                 : ". ";
  }
  EXPECT_EQ(story, ". . step . drop step end");
  EXPECT_THAT(Reader::streams_in(file), ElementsAre(0, 1));
}

}  // namespace
}  // namespace membisect::recording
