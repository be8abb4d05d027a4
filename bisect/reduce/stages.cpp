#include "bisect/reduce/stages.hpp"

#include "bisect/reduce/forks.hpp"
#include "harness/diagnosis/plan.hpp"

namespace membisect {

const Witness& Stages::witness_for(Purpose purpose) const {
  return purpose == Purpose::good_side ? *exhibit_.good : exhibit_.bad;
}

void Stages::stop_forking(const std::string& why) {
  if (std::exchange(may_fork_, false) && !why.empty())
    progress_.note("each candidate needs a fresh process, which is slow: " + why);
  forks_.clear();
  cards_.clear();
  claims_.reset();
}

Stage* Stages::forks_for(Purpose purpose) {
  if (!may_fork_) return nullptr;
  if (forks_.contains(purpose)) return forks_.at(purpose).get();
  const Lock& lock = witness_for(purpose).lock;
  const auto built = bench_.build_here(lock, "the reducer's environment");
  if (!built) return stop_forking("it runs on another machine or in a container"), nullptr;
  const Settings asked{{"gpu", value_in(lock.hardware, "gpu")}, {"gpus", value_in(lock.hardware, "gpus")}};
  if (!lock.hardware.empty() && !lock.is_virtual && !cards_.contains(asked)) {
    // More cards of the same kind might be those that the other side holds.
    if (!cards_.empty() && cards_.begin()->first.at("gpu") == asked.at("gpu"))
      return stop_forking("the sides use different numbers of cards"), nullptr;
    if (!claims_) claims_.emplace();
    cards_[asked] = claims_->take_cards({.lock = lock}, progress_);
  }
  return (forks_[purpose] = forking_stage(
              {workload_, lock, *built, cards_.contains(asked) ? cards_.at(asked) : std::vector<RealCard>{},
               workload_.recording.empty() ? libraries_of(workload_, exhibit_)
                                           : std::vector<std::string>{"torch"},
               purpose == Purpose::diagnosis ? plan_for(exhibit_.finding) : "", confines_}))
      .get();
}

std::size_t Stages::width_for(const Program& program) {
  const auto forks = forks_.find(Purpose::bad_side);
  return is_plain_python(program.command) && forks != forks_.end() ? forks->second->width() : 1;
}

std::vector<Trial> Stages::run(Purpose purpose, const std::vector<Limits>& scripts) {
  if (scripts.empty()) return {};
  // The level at which a peak is examined is set when a process starts.
  const bool can_fork = is_plain_python(scripts[0].script.command) &&
                        (purpose != Purpose::diagnosis || exhibit_.finding.kind != Kind::peak);
  if (Stage* forks = can_fork ? forks_for(purpose) : nullptr) {
    try {
      return forks->run(scripts);
    } catch (const NoReproducer& failure) {
      stop_forking(failure.what());
    }
  }
  // A trial claims its own cards.
  if (claims_) forks_.clear(), cards_.clear(), claims_.reset();
  const char* label =
      purpose == Purpose::good_side ? "a candidate on the good side" : "a candidate on the bad side";
  return FreshStage(bench_, witness_for(purpose).lock, label).run(scripts);
}

}  // namespace membisect
