#include "harness/runner/dispatcher.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/job/kit.hpp"
#include "harness/job/messages.hpp"
#include "harness/system/digest.hpp"
#include "harness/system/installation.hpp"
#include "harness/system/interrupt.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// How much of a runner a job takes, where 1 is all.
double share_of(const Site& site, const Job& job) {
  constexpr int usual_slurm_jobs = 8;
  if (job.task == Task::build && site.runner.kind == RunnerKind::local) return 0;
  if (site.runner.jobs > 0) return 1.0 / site.runner.jobs;
  if (site.runner.kind == RunnerKind::slurm) return 1.0 / usual_slurm_jobs;
  if (job.lock.hardware.empty() || job.lock.is_virtual) return 1;
  return std::stod(job.lock.hardware.at("gpus")) / static_cast<double>(site.machine.cards.size());
}

Seconds pause_after(int attempts) { return std::min(30.0, 0.5 * std::pow(2, attempts)); }

}  // namespace

/// The process that attends to one job: the worker, or the ssh that leads to it.
struct Dispatcher::Attendant {
  explicit Attendant(const Command& command) : child(command, output, errors) {}

  Descriptor output = memory_file();
  Descriptor errors = memory_file();
  MessageReader messages{output.path()};
  Child child;
};

struct Dispatcher::Flight {
  const Order& order;
  const Site* site = nullptr;
  std::optional<Ticket> ticket;
  std::unique_ptr<Attendant> attendant;
  fs::file_time_type files_as_of;
  bool was_picked_up = false;
  bool is_done = false;
  int losses = 0;
  int silences = 0;
  Seconds silent_since = 0;
  Seconds not_before = 0;
};

/// Passes a worker's progress on, with the runner's name, and each note only once.
class Dispatcher::Relay : public Progress {
 public:
  Relay(Dispatcher& dispatcher, const Runner& runner)
      : dispatcher_(dispatcher), prefix_(runner.kind == RunnerKind::local ? "" : runner.name + ": ") {}

  void activity(const std::string& text) override {
    has_heard = true;
    dispatcher_.progress_.activity(prefix_ + text);
  }

  void note(const std::string& text) override {
    if (dispatcher_.noted_.insert(prefix_ + text).second) dispatcher_.progress_.note(prefix_ + text);
  }

  bool has_heard = false;

 private:
  Dispatcher& dispatcher_;
  std::string prefix_;
};

Dispatcher::Dispatcher(const std::vector<Runner>& runners, const Workload& workload, const fs::path& state,
                       Progress& progress)
    : workload_(digest(workload.folder.string() + shell_quoted(workload.command))),
      journal_(state / "jobs"),
      progress_(progress) {
  for (const Runner& runner : runners)
    links_.try_emplace(runner.name, runner, std::vector{state, cache_folder()}, progress);
}

bool Dispatcher::has_site_left(const Order& order) const {
  return std::ranges::any_of(order.sites,
                             [&](const Site& site) { return !given_up_.contains(site.runner.name); });
}

bool Dispatcher::place(Flight& flight, const std::list<Flight>& all) {
  const Order& order = flight.order;
  for (const Ticket& ticket : journal_.abandoned()) {
    const auto site =
        std::ranges::find(order.sites, ticket.runner, [](const Site& one) { return one.runner.name; });
    if (site == order.sites.end() || given_up_.contains(ticket.runner) ||
        ticket.purpose != digest(order.purpose + kit_name()))
      continue;
    progress_.note(fmt::format("picking up the job that was left on {}: {}", ticket.runner, order.job.label));
    flight.site = &*site;
    flight.ticket = ticket;
    flight.was_picked_up = true;
    return true;
  }
  const bool has_choice = has_site_left(order);
  for (const Site& site : order.sites) {
    double taken = 0;
    for (const Flight& other : all) {
      if (other.site != nullptr && other.site->runner.name == site.runner.name)
        taken += share_of(*other.site, other.order.job);
    }
    if (given_up_.contains(site.runner.name) && has_choice) continue;
    if (taken > 0 && taken + share_of(site, order.job) > 1.001) continue;
    flight.site = &site;
    flight.was_picked_up = false;
    return true;
  }
  return false;
}

void Dispatcher::attend(Flight& flight) {
  const Runner& runner = flight.site->runner;
  Link& link = links_.at(runner.name);
  Job job = flight.order.job;
  job.nodes = flight.site->nodes;
  const bool outlives_this =
      runner.kind != RunnerKind::local && (!is_question(job.task) || !job.nodes.gpu.empty());
  if (outlives_this && !flight.ticket) {
    std::ignore = link.command_for("attend", job);  // the files go first, so that the ticket has their time
    flight.ticket = {"", runner.name, digest(flight.order.purpose + kit_name()), workload_,
                     link.files_as_of(job.workload.folder)};
    journal_.open(*flight.ticket);
  }
  if (flight.ticket) job.name = flight.ticket->name;
  flight.files_as_of = flight.ticket ? flight.ticket->files_as_of : link.files_as_of(job.workload.folder);
  flight.attendant = std::make_unique<Attendant>(link.command_for("attend", job));
}

void Dispatcher::discard(const Ticket& ticket) {
  std::string problem;
  for (int attempt = 0; attempt < 2; ++attempt) {
    try {
      const Output output =
          run_captured(links_.at(ticket.runner).command_for("discard", {.name = ticket.name}), 120);
      if (output.status.succeeded()) return journal_.close(ticket);
      problem = last_lines(output.errors, 1);
    } catch (const Failure& error) {
      problem = error.what();
    }
  }
  progress_.note(
      fmt::format("job membisect-{} may be left on {} ({}); the same command picks it up or cancels it",
                  ticket.name, ticket.runner, problem));
}

void Dispatcher::after_loss(Flight& flight, const std::string& why) {
  const Runner& runner = flight.site->runner;
  if (++flight.losses > runner.retries) {
    throw Failure(fmt::format("runner {} lost {} {}; mend that, then run the same command again: {}",
                              runner.name, flight.order.job.label, counted(flight.losses, "time"), why));
  }
  progress_.note(fmt::format("{} lost {} ({}); running it again", runner.name, flight.order.job.label, why));
  flight.not_before = monotonic_seconds() + pause_after(flight.losses - 1);
}

void Dispatcher::after_silence(Flight& flight, const std::string& why) {
  const Runner& runner = flight.site->runner;
  const Seconds now = monotonic_seconds();
  const bool has_answered = links_.at(runner.name).has_answered() || runner.host.empty();
  if (flight.silences++ == 0) {
    flight.silent_since = now;
    if (has_answered)
      progress_.note(fmt::format("lost the connection to {} ({}); connecting again", runner.name, why));
  }
  flight.not_before = now + pause_after(flight.silences - 1);
  // One that has never answered is more likely misspelt than restarting.
  if (has_answered ? now - flight.silent_since < runner.patience : flight.silences < 3) return;
  given_up_.insert(runner.name);
  flight.ticket.reset();  // it stays in the journal, for when the host is back
  if (!has_site_left(flight.order)) {
    throw Unreachable(
        fmt::format("runner {} cannot be reached ({}); when 'ssh {}' works, run the same command again",
                    runner.name, why, runner.host));
  }
  progress_.note(fmt::format("giving up on {}; another runner that is like it takes over", runner.name));
  flight.site = nullptr;
  flight.silences = 0;
}

void Dispatcher::land(Flight& flight) {
  const std::unique_ptr<Attendant> attendant = std::move(flight.attendant);
  const Runner& runner = flight.site->runner;
  const ExitStatus status = attendant->child.finish();
  throw_if_interrupted();
  Delivery delivery{
      {JobEnd::lost, "its worker was killed"}, flight.files_as_of, flight.was_picked_up, &runner};
  JobResult& result = delivery.result;
  if (const auto& answer = attendant->messages.answer()) {
    result = decoded_result(*answer);
  } else if (runner.kind != RunnerKind::local || (status.signal == 0 && status.code <= 128)) {
    links_.at(runner.name).fail(status, read_file(attendant->errors.path()).value_or(""));
  }
  const std::string place = runner.is_fallback ? "" : fmt::format("runner {}: ", runner.name);
  if (result.end == JobEnd::usage_error) throw UsageError(place + result.why);
  if (result.end == JobEnd::failure) throw Failure(place + result.why);
  if (result.end == JobEnd::lost) {
    after_loss(flight, result.why);
  } else {
    flight.is_done = flight.order.accept(delivery);
  }
  if (flight.ticket) discard(*flight.ticket);
  flight.ticket.reset();
  flight.site = nullptr;
  flight.silences = 0;
}

void Dispatcher::advance(Flight& flight, const std::list<Flight>& all) {
  try {
    if (!flight.attendant) {
      if (monotonic_seconds() >= flight.not_before && (flight.site != nullptr || place(flight, all)))
        attend(flight);
      return;
    }
    const bool has_ended = flight.attendant->child.ends_within(0.05 / static_cast<double>(all.size()));
    Relay relay(*this, flight.site->runner);
    flight.attendant->messages.relay(relay);
    if (relay.has_heard) flight.silences = 0;
    if (has_ended) land(flight);
  } catch (const Unreachable& error) {
    after_silence(flight, error.what());
  }
}

void Dispatcher::advance_or_give_up(Flight& flight, const std::list<Flight>& all) {
  const Order& order = flight.order;
  if (!order.give_up) return advance(flight, all);
  try {
    // Else each job would wait out the runner's patience in turn.
    if (!flight.attendant && !has_site_left(order)) {
      flight.ticket.reset();
      throw Failure(fmt::format("runner {} cannot be reached", order.sites.at(0).runner.name));
    }
    advance(flight, all);
  } catch (const std::runtime_error& error) {
    flight.attendant.reset();
    if (flight.ticket) discard(*flight.ticket);
    flight.ticket.reset();
    flight.is_done = true;
    order.give_up(error.what());
  }
}

void Dispatcher::run(const std::vector<Order>& orders) {
  std::list<Flight> flights;
  for (const Order& order : orders) flights.push_back({order});
  try {
    while (!flights.empty()) {
      throw_if_interrupted();
      for (Flight& flight : flights) advance_or_give_up(flight, flights);
      flights.remove_if([](const Flight& flight) { return flight.is_done; });
      const auto is_attended = [](const Flight& flight) { return flight.attendant != nullptr; };
      const auto is_resting = [](const Flight& flight) { return flight.not_before > 0; };
      if (std::ranges::none_of(flights, is_attended) && std::ranges::any_of(flights, is_resting))
        pause_for(0.05);
    }
  } catch (...) {
    const CleaningUp cleaning;
    for (Flight& flight : flights) flight.attendant.reset();
    for (const Flight& flight : flights) {
      if (!flight.ticket) continue;
      progress_.activity("cancelling the job on " + flight.ticket->runner);
      discard(*flight.ticket);
    }
    throw;
  }
}

void Dispatcher::cancel_abandoned() {
  for (const Ticket& ticket : journal_.abandoned()) {
    if (ticket.workload == workload_ && links_.contains(ticket.runner) && !given_up_.contains(ticket.runner))
      discard(ticket);
  }
}

}  // namespace membisect
