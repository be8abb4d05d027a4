#include "reports/plan_report.hpp"

#include <fmt/format.h>

#include "model/text.hpp"
#include "reports/json_report.hpp"
#include "reports/text_parts.hpp"
#include "reports/text_report.hpp"

namespace membisect {

std::string document_of(const SearchPlan& plan, const std::string& good_label, const std::string& bad_label) {
  Json factors = Json::array();
  for (const auto& [name, good, bad, between] : plan.factors)
    factors.push_back({{"factor", name}, {"good", good}, {"bad", bad}, {"releases_between", between}});
  return dumped(
      {{"schema", json_schema},
       {"command", "bisect"},
       {"dry_run", true},
       {"factors", factors},
       {"dependencies", plan.dependencies},
       {"expected_trials", plan.trials},
       {"download_bytes",
        {{"ends", or_null(plan.download_for_endpoints)}, {"search", or_null(plan.download_for_search)}}},
       {"good", json_of_environment(plan.good, good_label)},
       {"bad", json_of_environment(plan.bad, bad_label)}});
}

std::string text_of_search_plan(const SearchPlan& plan) {
  std::vector<std::string> lines;
  lines.reserve(plan.factors.size());
  for (const auto& [name, good, bad, between] : plan.factors)
    lines.push_back(fmt::format("{} {} -> {}{}", name, good, bad,
                                between == 0 ? "" : ", with " + counted(between, "release") + " between"));
  Rows rows;
  rows.add("Factors", lines.empty() ? "none" : join(lines, "\n"));
  rows.add("Follow", join(plan.dependencies));
  rows.add("Trials", fmt::format("about {} for one culprit, with both environments", plan.trials));
  rows.add("Download", plan.download_for_endpoints
                           ? fmt::format("up to {} for the environments, and about {} for the search",
                                         format_size(*plan.download_for_endpoints),
                                         format_size(*plan.download_for_search))
                           : "not known: an index does not give its files' sizes");
  return printable(rows.text());
}

}  // namespace membisect
