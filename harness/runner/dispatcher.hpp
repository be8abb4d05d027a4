#pragma once

#include <functional>
#include <list>

#include "harness/runner/journal.hpp"
#include "harness/runner/link.hpp"

namespace membisect {

struct Delivery {
  JobResult result;  // done or unavailable
  fs::file_time_type files_as_of;
  bool was_picked_up = false;
  const Runner* runner = nullptr;
};

struct Order {
  Job job;
  std::vector<Site> sites;  // any of which will do, the best first
  std::string purpose;      // the same when a later command wants the same work

  /// Called before the job is forgotten, so that a kill loses nothing. False has it run anew.
  std::function<bool(Delivery&)> accept;

  /// When set, it is told why the job cannot be done, and the other jobs go on.
  std::function<void(const std::string&)> give_up;
};

/// Runs jobs on runners, side by side where they have room. A job that is lost is run again, one that an
/// earlier membisect left is picked up, and those under way are cancelled when this one gives up.
class Dispatcher {
 public:
  Dispatcher(const std::vector<Runner>& runners, const Workload& workload, const fs::path& state,
             Progress& progress);

  void run(const std::vector<Order>& orders);

  /// Cancels what a killed membisect left running of this workload, and nobody has asked for since.
  void cancel_abandoned();

 private:
  struct Attendant;
  struct Flight;
  class Relay;

  void advance_or_give_up(Flight& flight, const std::list<Flight>& all);
  void advance(Flight& flight, const std::list<Flight>& all);
  [[nodiscard]] bool has_site_left(const Order& order) const;
  bool place(Flight& flight, const std::list<Flight>& all);
  void attend(Flight& flight);
  void land(Flight& flight);
  void after_loss(Flight& flight, const std::string& why);
  void after_silence(Flight& flight, const std::string& why);
  void discard(const Ticket& ticket);

  std::map<std::string, Link> links_;  // by runner
  std::string workload_;
  Journal journal_;
  Progress& progress_;
  std::set<std::string> noted_;
  std::set<std::string> given_up_;  // runners
};

}  // namespace membisect
