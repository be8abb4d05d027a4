#include "bisect/reduce/verifier.hpp"

#include <fmt/format.h>

#include "bisect/reduce/syntax/printer.hpp"
#include "harness/config/workload_choice.hpp"
#include "harness/secrets/program_output.hpp"
#include "harness/system/process.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// Nearer to the good side, whose figure is the steadier one, and with two digits.
Bytes limit_between(Bytes good, Bytes bad) {
  const Bytes low = std::max<Bytes>(good, 0);
  const Bytes exact = low + static_cast<Bytes>(limit_share * static_cast<double>(bad - low));
  Bytes unit = 1;
  while (exact / unit >= 100 && 100 * unit < bad - good) unit *= 10;
  return exact - exact % unit;
}

}  // namespace

bool Verifier::has_time() const { return monotonic_seconds() < deadline_; }

Reproducer Verifier::draft(const Specimen& specimen) const {
  const Measuring measuring(specimen, symptom_, false);
  Reproducer made{
      .source = measuring.source(limit_between(measuring.expected_good(), measuring.expected_bad())),
      .files = specimen.files,
      .launch = specimen.program.command,
      .lines_after = listing_of(specimen.program.code).lines};
  const Settings shell = inherited_environment();
  std::vector<std::string> names;
  for (const std::string& name : variables_read_by(specimen.program.code)) {
    // One that the shell lacks may come from a file such as .env.
    const bool is_given =
        shell.contains(name) || (specimen.program.needs_folder && is_plain_python(specimen.program.command));
    if (specimen.variables.contains(name) || (is_given && !exhibit_.bad.lock.env.contains(name)))
      names.push_back(name);
  }
  if (!names.empty())
    add_note(made, fmt::format("repro.py reads values that are not in the bundle; set {} before you run it",
                               join(names)));
  return made;
}

Verifier::Run Verifier::run(const Specimen& specimen, const std::string& source, const Lock& lock,
                            Purpose side, Seconds timeout) {
  const Program& program = specimen.program;
  const bool is_bad = side == Purpose::bad_side;
  Limits limits = base_;
  limits.timeout = timeout;
  limits.script = {source, program.command, program.needs_folder, base_.script.is_confined, false};
  Run made{{lock}};
  Lock given = lock;
  if (uses_stand_ins_) {
    for (std::string& word : limits.script.command) word = secrets_.disguised(word);
    for (Settings* values : {&given.env, &given.vars}) {
      for (auto& [name, value] : *values) value = secrets_.disguised(value);
    }
  }
  for (const auto& [name, value] : specimen.variables) given.env[name] = value;
  const auto measured = bench_.measure(
      {given, limits, Reuse::never, is_bad ? "repro.py on the bad side" : "repro.py on the good side"});
  if (const auto* refused = std::get_if<Unavailable>(&measured))
    return made.verification.output = refused->why, made;
  const Trial& trial = std::get<Measured>(measured).trial;
  const auto printed = Measuring::printed_in(tail_of_file(trial.log, mib));
  made.verification.output = printed ? printed->line : with_last_line(trial.problem, trial.log_tail);
  if (!printed) return made;
  made.figure = printed->figure;
  // A script that has run out of memory says so, and the trial's ending follows that.
  const bool exits_with_one = trial.problem.ends_with("exited with status 1") || trial.ending == Ending::oom;
  made.verification.has_passed =
      is_bad ? exits_with_one && printed->line.starts_with("GROWS") : trial.ending == Ending::exit;
  return made;
}

Reproducer Verifier::verify_on(const Specimen& specimen, const Measuring& measuring,
                               const std::vector<Lock>& locks, Seconds timeout) {
  Reproducer made = draft(specimen);
  Bytes limit = limit_between(measuring.expected_good(), measuring.expected_bad());
  for (bool is_calibrated = false;; is_calibrated = true) {
    made.source = measuring.source(limit);
    const Run bad = run(specimen, made.source, locks[0], Purpose::bad_side, timeout);
    const Run good = locks.size() > 1 && bad.figure
                         ? run(specimen, made.source, locks[1], Purpose::good_side, timeout)
                         : Run{{locks.back()}, 0};
    made.bad = bad.verification;
    if (locks.size() > 1) made.good = good.verification;
    if (!bad.figure || !good.figure) return made;
    const Bytes gap = *bad.figure - *good.figure;
    if (gap < measuring.least_gap()) return made.bad->has_passed = false, made;
    // A limit that one side only just keeps to would not hold on another machine.
    const bool has_room = *bad.figure - limit >= gap / 4 && limit - *good.figure >= gap / 5;
    if (is_calibrated || has_room || (made.is_verified() && !has_time())) return made;
    limit = limit_between(*good.figure, *bad.figure);
  }
}

/// The pip packages that the script imports, those that they require, and those in which the sides differ.
Lock Verifier::needed_part_of(const Lock& lock, const Program& program) {
  const auto installed = lock.pip.size() > 1 && lock.image.reference.empty()
                             ? bench_.inspect(lock, "the bad side")
                             : std::nullopt;
  if (!installed) return lock;
  std::set<std::string> modules{program.command[0] == "torchrun" ? "torch" : program.command[0]};
  walk(program.code, [&](const python::Node& node) {
    if (node.is_import()) modules.insert(node.text.substr(0, node.text.find('.')));
  });
  std::vector<std::string> waiting;
  if (exhibit_.good) waiting = differing_factors(point_of(exhibit_.good->lock), point_of(exhibit_.bad.lock));
  for (const auto& [factor, distribution] : installed->distributions) {
    if (std::ranges::any_of(distribution.modules,
                            [&](const std::string& name) { return modules.contains(name); }))
      waiting.push_back(factor);
  }
  // torch does not ask for numpy, but warns without it.
  if (modules.contains("torch")) waiting.emplace_back("numpy");
  std::set<std::string> needed;
  while (!waiting.empty()) {
    const std::string factor = waiting.back();
    waiting.pop_back();
    if (!needed.insert(factor).second || !installed->distributions.contains(factor)) continue;
    for (const std::string& line : installed->distributions.at(factor).requirements)
      waiting.push_back(required_factor(line));
  }
  Lock part = lock;
  const auto is_spare = [&](const auto& entry) {
    return !needed.contains(entry.first) && installed->distributions.contains(entry.first);
  };
  if (std::erase_if(part.pip, is_spare) > 0) part.existing_python.clear();
  return part;
}

/// Such as "HF_TOKEN" and "its command".
std::vector<std::string> Verifier::secrets_given_to(const Specimen& specimen) const {
  const auto has_secret = [&](const std::string& text) { return secrets_.disguised(text) != text; };
  const Lock& good = exhibit_.good ? exhibit_.good->lock : exhibit_.bad.lock;
  std::set<std::string> places;
  for (const Lock* lock : {&exhibit_.bad.lock, &good}) {
    for (const auto& [name, value] : lock->env) {
      if (has_secret(value)) places.insert(name);
    }
    if (std::ranges::any_of(expand_command(specimen.program.command, lock->vars), has_secret))
      places.insert("its command");
  }
  return {places.begin(), places.end()};
}

Reproducer Verifier::verify(const Specimen& specimen, Seconds timeout) {
  uses_stand_ins_ = true;
  Reproducer made = verify_leanly(specimen, timeout);
  const std::vector<std::string> places = secrets_given_to(specimen);
  if (made.is_verified() || places.empty()) return made;
  uses_stand_ins_ = false;
  made = verify_leanly(specimen, timeout);
  if (made.is_verified())
    add_note(made,
             fmt::format("the secrets in {} are made up here, and repro.py needs real ones", join(places)));
  return made;
}

Reproducer Verifier::verify_leanly(const Specimen& specimen, Seconds timeout) {
  std::vector<Lock> whole{exhibit_.bad.lock};
  if (exhibit_.good) whole.push_back(exhibit_.good->lock);
  std::vector<Lock> lean;
  lean.reserve(whole.size());
  for (const Lock& lock : whole) lean.push_back(has_time() ? needed_part_of(lock, specimen.program) : lock);
  const Measuring usual(specimen, symptom_, false);
  Reproducer made = verify_on(specimen, usual, lean, timeout);
  const auto count = [](const Lock& lock) { return lock.pip.size(); };
  if (!made.is_verified() && !std::ranges::equal(lean, whole, {}, count, count))
    made = verify_on(specimen, usual, whole, timeout);
  const Measuring by_pages(specimen, symptom_, true);
  if (made.is_verified() || by_pages.source(0) == usual.source(0) || !made.bad->output.starts_with("fine"))
    return made;
  const Reproducer second = verify_on(specimen, by_pages, whole, timeout);
  return second.is_verified() ? second : made;
}

}  // namespace membisect
