// The part of SearchDriver that decides what to build or run before the search asks for it.

#include "bisect/driver/search_driver.hpp"
#include "bisect/search/look_ahead.hpp"

namespace membisect {
namespace {

// Below this, a trial that may not be needed costs about as much as it can save.
constexpr Seconds least_time_to_look_ahead = 1.5;

}  // namespace

/// One of the two builds is wasted, so both must fit into the time of the trial.
bool SearchDriver::is_worth_building_ahead(const SearchSpace& space) const {
  return last_build_ > 0 && last_run_ > 2 * last_build_ && !space.environment_for;
}

std::size_t SearchDriver::spare_room(const SearchSpace& space, std::size_t needed) {
  const Tried& bad = tried.at(space.bad.point);
  room_ = runner_.room_for({as_run(bad.environment), trial_spec_});
  const bool is_worth_it = room_.is_granted || bad.latest.seconds >= least_time_to_look_ahead;
  return is_worth_it && room_.trials > needed ? room_.trials - needed : 0;
}

Expected<ResolvedEnv> SearchDriver::resolve(const Request& request, const SearchSpace& space) {
  return space.environment_for ? Expected<ResolvedEnv>(space.environment_for(request))
                               : source_.resolve(request);
}

bool SearchDriver::needs_a_trial(const Request& request, const SearchSpace& space) {
  const auto environment = resolve(request, space);
  return environment && !tried.contains(point_of(*environment));
}

bool SearchDriver::is_cheap_to_build(const Request& request, const SearchSpace& space) {
  if (room_.is_granted || (last_build_ > 0 && last_build_ < last_run_)) return true;
  if (!source_.has_packages_of(request.target)) return false;
  // A request that does not install as it stands may bring in any release of torch.
  const auto environment = resolve(request, space);
  return environment &&
         value_in(point_of(*environment), space.carrier) == value_in(request.target, space.carrier);
}

/// Those that may be asked next, as far as there is room to run them now.
void SearchDriver::add_later_questions(const NextTrial& next, const SearchSpace& space,
                                       const std::vector<Answer>& history, std::vector<Question>& questions) {
  if (next.question.confirming || next.remaining <= 1) return;
  const std::size_t most = questions.size() + spare_room(space, questions.size());
  if (most == questions.size() || !needs_a_trial(next.question.request, space)) return;
  for (const Question& later : questions_after(next.question, space, history, most + 1)) {
    if (questions.size() < most && is_cheap_to_build(later.request, space) &&
        needs_a_trial(later.request, space))
      questions.push_back(later);
  }
}

}  // namespace membisect
