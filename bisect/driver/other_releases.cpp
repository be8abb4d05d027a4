#include "bisect/driver/other_releases.hpp"

#include "bisect/search/replay_oracle.hpp"
#include "model/version.hpp"

namespace membisect {

namespace {

/// The first good one of releases that follow a bad one. Those that cannot be tested are passed over, up to a
/// point, and a release between the two kinds is not cured.
std::string first_good_of(Factors releases, const std::function<Result(const std::string&)>& result_of) {
  constexpr int most_skipped = 4;
  std::string first_good;
  for (int skipped = 0; !releases.empty() && skipped < most_skipped;) {
    const auto middle = releases.begin() + (std::ssize(releases) - 1) / 2;
    const Result result = result_of(*middle);
    if (result == Result::good) first_good = *middle;
    skipped += result == Result::skipped ? 1 : 0;
    releases.erase(result == Result::bad ? releases.begin() : middle,
                   result == Result::good ? releases.end() : middle + 1);
  }
  return first_good;
}

}  // namespace

void try_later_releases(Culprit& culprit, const Signature& signature, const SearchSpace& space,
                        bool seeks_first_cured, EnvironmentSource& source, SearchDriver& trials) {
  const auto good = Version::parse(without_installer(culprit.good));
  const auto bad = Version::parse(without_installer(culprit.bad));
  if (!is_package_factor(culprit.factor) || !good || !bad) return;
  const std::string& later = *good < *bad ? culprit.bad : culprit.good;
  const std::string beyond_all = std::string(later.starts_with(conda_mark) ? conda_mark : "") + "999999";
  Factors newer = space.values_between(culprit.factor, later, beyond_all);
  newer.insert(newer.begin(), later);
  const auto request_for = [&](const std::string& value) {
    return Request{with_values_of(culprit.bad_side, {{culprit.factor, value}}, {culprit.factor}),
                   {culprit.factor}};
  };
  const auto resolves = [&](const std::string& value) {
    return source.resolve(request_for(value)).has_value();
  };
  // The last ones often need a newer Python.
  const std::string newest = resolves(newer.back())
                                 ? newer.back()
                                 : std::ranges::partition_point(newer.begin() + 1, newer.end(), resolves)[-1];
  const Request request = request_for(newest);
  const Result result =
      trials.try_out(request, signature, space, "the newest release may have cured it").result;
  culprit.newest = {shown_value(newest),
                    result == Result::skipped ? std::nullopt : std::optional(result == Result::good)};
  if (*bad < *good) culprit.first_cured = culprit.good;
  if (!seeks_first_cured || *bad < *good || result == Result::bad) return;
  // A release before the bad environment's own would be no upgrade.
  const auto own = std::ranges::find(newer, value_in(space.bad.point, culprit.factor));
  const auto end = std::ranges::find(newer, newest);
  if (end == newer.begin()) return;
  culprit.first_cured =
      first_good_of({(own < end ? own : newer.begin()) + 1, end}, [&](const std::string& value) {
        const Observation seen =
            trials.try_out(request_for(value), signature, space, "it may be the first release that is cured");
        const bool is_half_cured = seen.result == Result::skipped && seen.bytes > 0;
        return is_half_cured ? Result::bad : seen.result;
      });
  if (culprit.first_cured.empty() && result == Result::good) culprit.first_cured = newest;
}

Scan scan_releases(const SearchSpace& space, std::optional<Signature> signature, const Focus& focus,
                   SearchDriver& trials) {
  std::vector<Question> questions;
  for (const std::string& factor : space.leading) {
    const std::string last = value_in(space.bad.point, factor);
    Factors values = space.values_between(factor, value_in(space.good.point, factor), last);
    if (values.empty()) continue;
    values.push_back(last);
    for (const std::string& value : values)
      questions.push_back({{with_values_of(space.good.point, {{factor, value}}, {factor}), {factor}}});
  }
  const std::vector<SearchDriver::Run> runs =
      trials.run(questions, space, static_cast<int>(questions.size()));
  const Trial good = trials.tried.at(space.good.point).latest;
  const bool is_given = signature.has_value();
  for (const SearchDriver::Run& ran : runs) {
    const auto* measured = result_in(ran.measured);
    if (is_given || measured == nullptr || !is_measurement(measured->trial.ending)) continue;
    const auto own = find_signature(good, measured->trial, focus);
    if (own && (!signature || own->finding.bytes > signature->finding.bytes)) signature = own;
  }
  Scan scan;
  for (const SearchDriver::Run& ran : runs) {
    const std::string& factor = *ran.question.request.required.begin();
    if (scan.factors.empty() || scan.factors.back().factor != factor)
      scan.factors.push_back({factor, {{shown_value(value_in(space.good.point, factor)), "good"}}});
    const Result result = signature
                              ? trials.observe(ran, *signature, space, "the scan tries every release").result
                              : trials.observe_as_no_worse(ran);
    scan.factors.back().releases.emplace_back(shown_value(value_in(ran.question.request.target, factor)),
                                              name_of(result));
    if (result == Result::bad && !scan.first_bad) scan.first_bad = point_of(*ran.environment);
  }
  return scan;
}

}  // namespace membisect
