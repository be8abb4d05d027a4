#include "bisect/reduce/repro_template.hpp"

#include <fmt/format.h>

#include <cassert>
#include <cmath>

#include "bisect/reduce/syntax/printer.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

namespace templates {

/// A file of templates/, without the lines that are only for the linters.
consteval std::string_view copied_part(std::string_view file) {
  constexpr std::string_view start = "# --- repro.py ---\n";
  return file.substr(file.find(start)).substr(start.size());
}

constexpr std::string_view frame = copied_part(
#include "frame.py.inc"
);
constexpr std::string_view on_out_of_memory = copied_part(
#include "on_out_of_memory.py.inc"
);
constexpr std::string_view heap_gauge = copied_part(
#include "heap_gauge.py.inc"
);
constexpr std::string_view page_gauge = copied_part(
#include "page_gauge.py.inc"
);
constexpr std::string_view shared_gauge = copied_part(
#include "shared_gauge.py.inc"
);
constexpr std::string_view resident_peak_gauge = copied_part(
#include "resident_peak_gauge.py.inc"
);
constexpr std::string_view device_gauge = copied_part(
#include "device_gauge.py.inc"
);
constexpr std::string_view external_gauge = copied_part(
#include "external_gauge.py.inc"
);
constexpr std::string_view by_steps = copied_part(
#include "by_steps.py.inc"
);
constexpr std::string_view by_collecting = copied_part(
#include "by_collecting.py.inc"
);
constexpr std::string_view if_ended_early = copied_part(
#include "if_ended_early.py.inc"
);
constexpr std::string_view by_time = copied_part(
#include "by_time.py.inc"
);
constexpr std::string_view by_peak = copied_part(
#include "by_peak.py.inc"
);
constexpr std::string_view resetting_resident_peak = copied_part(
#include "resetting_resident_peak.py.inc"
);
constexpr std::string_view stopping_after_steps = copied_part(
#include "stopping_after_steps.py.inc"
);

struct Slot {
  std::string_view name;
  std::string_view value;
};

/// The slots come in the order of the text, so that no value is searched for a later slot's name.
std::string filled(std::string_view text, std::initializer_list<Slot> slots) {
  std::string result;
  for (const auto& [name, value] : slots) {
    const std::size_t start = text.find(name);
    assert(start != std::string_view::npos);
    result.append(text.substr(0, start)).append(value);
    text.remove_prefix(start + name.size());
  }
  return result.append(text);
}

}  // namespace templates
}  // namespace

ReproTemplate::ReproTemplate(const PassingCandidate& passing, const InterestingnessTest& interestingness,
                             bool by_pages)
    : passing_(passing),
      interestingness_(interestingness),
      by_pages_(by_pages),
      counts_steps_(has(passing.program.code, &python::Node::is_step) &&
                    interestingness.original().process != "worker"),
      last_(passing.measurement.steps) {
  // The probe counts the steps that were begun, and the first is number 0.
  last_ -= last_ < passing.program.steps || passing.program.steps >= interestingness.all_steps() ? 1 : 0;
  first_ = std::min(last_ / 2, std::max(interestingness.original().onset.value_or(0),
                                        std::min<std::int64_t>(last_ / 4, 10)));
  // Garbage is held back from then on.
  if (interestingness.original().kind == Kind::garbage) {
    const auto enough = static_cast<double>(64 * mib) / std::max(1.0, passing.measurement.bad);
    last_ = std::min<std::int64_t>(last_, first_ + std::max<std::int64_t>(4, std::llround(enough)));
  }
}

bool ReproTemplate::is_peak() const {
  return interestingness_.course() == Course::peak || interestingness_.course() == Course::gathered ||
         (interestingness_.course() == Course::garbage && !counts_steps_);
}

Bytes ReproTemplate::expected(double level) const {
  if (interestingness_.course() == Course::peak || interestingness_.course() == Course::gathered)
    return std::llround(level);
  if (is_peak())
    return std::llround(level / passing_.measurement.bad *
                        static_cast<double>(interestingness_.original().bytes));
  return std::llround(level * static_cast<double>(counts_steps_ ? last_ - first_ : last_ / 2));
}

Bytes ReproTemplate::least_gap() const {
  return (expected_bad() - expected_good()) / (counts_steps_ && !is_peak() ? 2 : 4);
}

std::string ReproTemplate::gauge() const {
  using namespace templates;
  const Metric metric = interestingness_.original().metric;
  if (metric == Metric::cuda_external) return std::string(external_gauge);
  if (is_on_device(metric)) {
    const std::string counter = fmt::format("{}memory_{}", is_peak() ? "max_" : "",
                                            metric == Metric::cuda_allocated ? "allocated" : "reserved");
    return filled(device_gauge, {{"COUNTER", counter}});
  }
  if (is_peak()) return std::string(resident_peak_gauge);
  const bool is_own = interestingness_.original().process != "worker" && !by_pages_;
  if (is_own && (metric == Metric::cpu_tensors || metric == Metric::host_heap))
    return std::string(heap_gauge);
  return std::string(is_own && metric == Metric::host_shared ? shared_gauge : page_gauge);
}

std::string ReproTemplate::method() const {
  using namespace templates;
  const std::string first = std::to_string(first_);
  const std::string last = std::to_string(last_);
  if (is_peak()) {
    const bool is_on_host = !is_on_device(interestingness_.original().metric);
    return filled(by_peak, {{"    # RESET\n", is_on_host ? resetting_resident_peak : ""}}) +
           (counts_steps_ ? filled(stopping_after_steps, {{"LAST_STEP", last}}) : "");
  }
  if (!counts_steps_) return std::string(by_time);
  return filled(interestingness_.original().kind == Kind::garbage ? by_collecting : by_steps,
                {{"FIRST_STEP", first}, {"LAST_STEP", last}}) +
         std::string(if_ended_early);
}

std::string ReproTemplate::source(Bytes limit) const {
  python::Node code = passing_.program.code;
  const python::Node futures{python::Syntax::block, "", {code.parts.begin(), after_future_imports(code)}};
  code.parts.erase(code.parts.begin(), after_future_imports(code));
  if (counts_steps_) begin_each_step_with(code, "measure_step()");
  if (is_peak() || !counts_steps_) {
    code.parts.insert(std::ranges::find_if_not(code.parts, &python::Node::is_import),
                      make_statement(python::make_call("start_measuring")));
  }
  const Finding& finding = interestingness_.original();
  std::string what = fmt::format("{} from step {} to {}",
                                 finding.kind == Kind::garbage ? "garbage" : "growth", first_, last_);
  if (!counts_steps_) what = "growth over half of the run";
  if (is_peak()) what = "peak";
  what += fmt::format(" of {} memory", is_on_device(finding.metric) ? "GPU" : "host");
  return templates::filled(templates::frame, {{"# FUTURES\n", listing_of(futures).text},
                                              {"LIMIT_BYTES", std::to_string(limit)},
                                              {"# GAUGE\n", gauge()},
                                              {"FIGURE_NAME", '"' + what + '"'},
                                              {"    # OUT_OF_MEMORY\n",
                                               interestingness_.ran_out() ? templates::on_out_of_memory : ""},
                                              {"# METHOD\n", method()},
                                              {"# PROGRAM\n", listing_of(code).text}});
}

std::optional<ReproTemplate::Printed> ReproTemplate::printed_in(std::string_view output) {
  std::optional<Printed> highest;
  for (std::string_view line : split(output, '\n')) {
    const std::size_t start = std::min(line.find("GROWS: "), line.find("fine: "));
    if (start == std::string_view::npos || !contains(line, " bytes (limit ")) continue;
    line = line.substr(start, line.find(')', line.find(" bytes (limit ")) + 1 - start);
    const Bytes figure = std::strtoll(std::string(line.substr(line.rfind(": ") + 2)).c_str(), nullptr, 10);
    if (!highest || figure > highest->figure) highest = {std::string(line), figure};
  }
  return highest;
}

}  // namespace membisect
