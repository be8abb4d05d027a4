#include "bisect/reduce/shrink_recording.hpp"

#include <algorithm>
#include <cmath>
#include <deque>

#include "harness/injected/recording_format/encoding.hpp"
#include "harness/recordings/codegen/cpp_project.hpp"
#include "harness/recordings/codegen/emitter.hpp"
#include "harness/recordings/outline.hpp"
#include "harness/util/interrupt.hpp"

namespace membisect {
namespace {

using Chosen = std::set<std::size_t>;
using Stretch = std::vector<std::size_t>;

python::Node block_of_lines(const std::vector<std::string>& lines) {
  python::Node block{python::Syntax::block};
  for (const std::string& line : lines)
    block.parts.push_back(python::make_statement({python::Syntax::verbatim, line}));
  return block;
}

/// With no `steps`, the body runs once.
Program program_of(const recording::GeneratedProgram& generated, std::int64_t steps) {
  using namespace python;
  const recording::GeneratedText text = text_of(generated, recording::Language::python, steps > 0);
  Node code = block_of_lines(text.setup);
  code.parts.insert(code.parts.begin(), make_import("torch"));
  const Node body = block_of_lines(text.body.empty() ? std::vector<std::string>{"pass"} : text.body);
  if (steps == 0) {
    code.parts.insert(code.parts.end(), body.parts.begin(), body.parts.end());
  } else {
    Node range = make_call("range", {make_constant(std::to_string(steps + 1))});
    code.parts.push_back(
        {Syntax::for_loop, "for", {make_target("step"), std::move(range), body, {Syntax::block}}});
    code.parts.back().is_step = true;
  }
  return {std::move(code), {"python", Script::name}, false, steps};
}

/// Leaves out stretches of operators, halving each stretch that the finding needs.
class RecordingShrinker {
 public:
  RecordingShrinker(recording::Excerpt excerpt, std::int64_t steps,
                    const InterestingnessTest& interestingness, Tester& tester, Seconds deadline,
                    const std::function<void(const PassingCandidate&)>& keep)
      : excerpt_(std::move(excerpt)),
        steps_(steps),
        interestingness_(interestingness),
        tester_(tester),
        deadline_(deadline),
        keep_(keep) {}

  /// Whether all of it shows the finding.
  bool start(Seconds patience) {
    const Stretch all = excerpt_.optional_lines();
    timeout_ = patience;
    return try_out({all.begin(), all.end()});
  }

  bool shrink() {
    for (std::size_t before = 0; before != chosen_.size() && has_time();) {
      before = chosen_.size();
      std::deque<Stretch> waiting{{chosen_.begin(), chosen_.end()}};
      for (bool is_all = true; !waiting.empty() && has_time(); is_all = false) {
        const Stretch stretch = std::move(waiting.front());
        waiting.pop_front();
        Chosen rest = chosen_;
        for (const std::size_t line : stretch) rest.erase(line);
        if ((!is_all && try_out(rest)) || stretch.size() < 2) continue;
        const auto middle = stretch.begin() + std::ssize(stretch) / 2;
        waiting.emplace_front(stretch.begin(), middle);
        waiting.emplace_front(middle, stretch.end());
      }
    }
    return has_time();
  }

 private:
  [[nodiscard]] bool has_time() const { return monotonic_seconds() < deadline_; }

  [[nodiscard]] recording::ReproMetric gauge_for(const Measurement& measurement) const {
    const bool is_peak = interestingness_.course() != Course::climb;
    const std::int64_t steps = std::max<std::int64_t>(steps_, 1);
    const std::int64_t measured = is_peak ? 1 : steps - steps / 2;
    const double limit = (measurement.good + limit_share * (measurement.bad - measurement.good)) *
                         static_cast<double>(measured);
    return {interestingness_.original().metric, is_peak, steps, std::llround(limit)};
  }

  bool try_out(const Chosen& chosen) {
    throw_if_interrupted();
    const recording::GeneratedProgram generated = excerpt_.generated(chosen);
    const Program program = program_of(generated, steps_);
    // A candidate that has lost most of the signal may show another, smaller one.
    const Terms terms{(best_.bad - best_.good) / 8,
                      std::clamp(deadline_ - monotonic_seconds(), 0.1, timeout_)};
    const auto measurement = tester_.test({program}, terms)[0];
    if (!measurement) return false;
    chosen_ = chosen;
    best_ = *measurement;
    timeout_ = 5 + 4 * best_.seconds;
    keep_({program, best_, cpp_project_of(generated, gauge_for(best_))});
    return true;
  }

  recording::Excerpt excerpt_;
  std::int64_t steps_;
  const InterestingnessTest& interestingness_;
  Tester& tester_;
  Seconds deadline_;
  const std::function<void(const PassingCandidate&)>& keep_;
  Chosen chosen_;
  Measurement best_;
  Seconds timeout_ = 0;
};

}  // namespace

bool shrink_recording(const fs::path& recording, const ReproCase& repro_case,
                      const InterestingnessTest& interestingness, Tester& tester, Seconds deadline,
                      const std::function<void(const PassingCandidate&)>& keep) try {
  const recording::Outline outline = recording::outline_of(recording);
  const std::int64_t rank =
      std::clamp<std::int64_t>(repro_case.finding.rank.value_or(0), 0, outline.header.ranks - 1);
  // The fewest steps first: one, then a few, and last all that was recorded, as it was.
  std::vector<std::pair<std::optional<recording::Repeat>, std::int64_t>> excerpts;
  if (const recording::Repeat steady = outline.ranks.at(rank).last_period; outline.can_repeat()) {
    if (interestingness.course() == Course::peak) excerpts.emplace_back(steady, 0);
    excerpts.emplace_back(steady, interestingness.few_steps());
  }
  if (interestingness.course() == Course::peak) excerpts.emplace_back(std::nullopt, 0);
  if (excerpts.empty()) throw NoReproducer("the recording has no steady steps to write as a loop");
  for (const auto& [steady, steps] : excerpts) {
    RecordingShrinker shrinker({recording, rank, steady}, steps, interestingness, tester, deadline, keep);
    if (shrinker.start(30 + 3 * repro_case.bad.trial.seconds)) return shrinker.shrink();
  }
  throw NoReproducer("as a Python program on one rank, the recording behaves otherwise: " +
                     tester.last_problem());
} catch (const recording::Unreadable& error) {
  throw NoReproducer(std::string("the recording ") + error.what());
}

}  // namespace membisect
