#include "harness/recordings/finishing.hpp"

#include <algorithm>
#include <fstream>
#include <list>
#include <unordered_map>
#include <utility>

#include "harness/injected/recording_format/file.hpp"

namespace membisect::recording {
namespace {

/// What takes a first pass over one process's stream.
struct FirstPass {
  Number stream = 0;
  Number loop = -1;
  std::optional<Number> rank;
  Number world = 1;
  Number marks = 0;
  bool has_ended = false;
  Header header;
  std::unordered_map<Id, Number> revivals;

  [[nodiscard]] Number whole_steps() const { return has_ended ? marks : std::max<Number>(marks - 1, 0); }
};

FirstPass survey_of(const std::string& raw, Number stream, const StepChoice& choice) {
  FirstPass survey{stream, choice.loops.contains(stream) ? choice.loops.at(stream) : -1};
  Reader reader(raw, stream);
  bool has_group = false;
  while (const auto event = reader.next()) {
    survey.has_ended = survey.has_ended || is(*event, Action::Kind::end);
    if (const auto* header = std::get_if<Header>(&*event)) {
      if (!header->torch.empty()) survey.header.torch = header->torch;
      survey.header.gaps.insert(survey.header.gaps.end(), header->gaps.begin(), header->gaps.end());
    } else if (const auto* group = std::get_if<Group>(&*event);
               group != nullptr && !std::exchange(has_group, true)) {
      survey.world = static_cast<Number>(group->ranks.size());
    } else if (const auto* hint = std::get_if<Hint>(&*event)) {
      if (hint->kind == Hint::Kind::rank) survey.rank = hint->number;
      if (hint->kind == Hint::Kind::revived) ++survey.revivals[hint->id];
      if (hint->kind == Hint::Kind::iteration && hint->number == survey.loop) survey.marks += hint->count;
    }
  }
  return survey;
}

std::vector<FirstPass> survey_ranks(const std::string& raw, const StepChoice& choice) {
  const Numbers streams = Reader::streams_in(raw);
  if (std::ranges::count(streams, choice.process) == 0)
    throw Unreadable("is empty: the process that runs the steps did not import torch");
  FirstPass leader = survey_of(raw, choice.process, choice);
  if (leader.world == 1) return {std::move(leader)};
  if (leader.world > most_ranks) throw Unreadable("would have more than 256 ranks");
  std::vector<FirstPass> ranks(leader.world);
  for (const Number stream : streams) {
    FirstPass survey = stream == choice.process ? leader : survey_of(raw, stream, choice);
    if (survey.rank && survey.world == leader.world && survey.marks >= ranks.at(*survey.rank).marks)
      ranks.at(*survey.rank) = std::move(survey);
  }
  if (const auto absent = std::ranges::find(ranks, 0, &FirstPass::stream); absent != ranks.end()) {
    throw Unreadable("lacks rank " + std::to_string(absent - ranks.begin()) + " of " +
                     std::to_string(leader.world) + ", since all ranks must run on one machine");
  }
  return ranks;
}

class RankCopier {
 public:
  RankCopier(const std::string& raw, FirstPass survey, const std::string& finished, Number rank, Number steps)
      : survey_(std::move(survey)),
        reader_(raw, survey_.stream),
        writer_(finished, rank + 1),
        steps_left_(steps) {}

  /// Copies up to and with the start of the next step. False once it has written the end.
  bool copy_step() {
    while (marks_due_ == 0) {
      auto event = reader_.next();
      if (!event || is(*event, Action::Kind::end)) break;
      if (const auto* hint = std::get_if<Hint>(&*event))
        follow(*hint);
      else if (!std::holds_alternative<Header>(*event))
        writer_.write(std::move(*event));
    }
    const bool goes_on = marks_due_-- > 0 && steps_left_-- > 0;
    writer_.write(Action{goes_on ? Action::Kind::step : Action::Kind::end});
    writer_.flush();
    return goes_on;
  }

 private:
  void follow(const Hint& hint) {
    if (hint.kind == Hint::Kind::iteration && hint.number == survey_.loop) marks_due_ = hint.count;
    if (hint.kind != Hint::Kind::released) return;
    if (const auto found = survey_.revivals.find(hint.id);
        found == survey_.revivals.end() || found->second-- == 0)
      writer_.write(Action{Action::Kind::drop, hint.id});
  }

  FirstPass survey_;
  Reader reader_;
  Writer writer_;
  Number steps_left_;
  Number marks_due_ = 0;
};

}  // namespace

void finish_recording(const std::string& raw, const StepChoice& choice, const std::string& finished) {
  std::vector<FirstPass> ranks = survey_ranks(raw, choice);
  Header header{ranks[0].header.torch, static_cast<Number>(ranks.size())};
  // Where one rank was cut short, the others must not wait for it in a collective.
  Number most_steps = choice.most_steps.value_or(most_events);
  for (const FirstPass& rank : ranks) {
    if (!rank.has_ended) most_steps = std::min(most_steps, rank.whole_steps());
    for (const Gap& gap : rank.header.gaps) {
      if (std::ranges::count(header.gaps, gap.what, &Gap::what) == 0) header.gaps.push_back(gap);
    }
  }
  std::ofstream(finished) << first_line();
  Writer head(finished, 0);
  head.write(header);
  head.flush();
  // Step by step across the ranks, so that a file that is cut short still has them all.
  std::list<RankCopier> copiers;
  for (FirstPass& rank : ranks)
    copiers.emplace_back(raw, std::move(rank), finished, copiers.size(), most_steps);
  while (!copiers.empty()) copiers.remove_if([](RankCopier& copier) { return !copier.copy_step(); });
}

}  // namespace membisect::recording
