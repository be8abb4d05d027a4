// What ISSUE.md and report.html both say of a result.

#include <fmt/format.h>

#include "model/text.hpp"
#include "reports/text_parts.hpp"

namespace membisect {
namespace {

/// By name, with the packages among them.
StringMap facts_of(const Json& environment) {
  StringMap facts;
  if (!environment.is_object()) return facts;
  for (const FactorInfo& factor : named_factors) {
    const std::string key(factor.name);
    assign(facts, key, text_at(environment, key.c_str()));
  }
  if (environment.value("gpu_count", Json()).is_number()) facts["gpus"] = environment["gpu_count"].dump();
  for (const auto& [key, prefix] : {std::pair("packages", ""), {"env", "env."}, {"var", "var."}}) {
    for (const auto& [name, value] : environment.value(key, StringMap{})) facts[prefix + name] = value;
  }
  return facts;
}

}  // namespace

Json main_finding_of(const Json& document) {
  const Json findings = document.value("findings", Json::array());
  return findings.empty() ? document.value("finding", Json()) : findings[0];
}

std::string title_of(const Json& document, std::string (*quote)(const std::string&)) {
  const Json finding = main_finding_of(document);
  if (!finding.is_object()) {
    const std::string answer = text_at(document, "verdict") + text_at(document, "outcome");
    return "membisect " + text_at(document, "command") + (answer.empty() ? "" : ": " + answer);
  }
  std::string title = text_at(finding, "summary");
  title = finding["kind"] == "leak" ? "Memory " + title
                                    : static_cast<char>(std::toupper(title[0])) + title.substr(1);
  const Json culprits = document.value("culprits", Json::array());
  if (!culprits.empty()) {
    return fmt::format("{} with {} {}, but not {}", title, quote(culprits[0]["factor"]),
                       quote(culprits[0]["bad"]), quote(culprits[0]["good"]));
  }
  return text_at(finding, "site").empty() ? title : title + " at " + quote(text_at(finding, "site"));
}

std::string main_cause_of(const Json& document, std::string (*quote)(const std::string&)) {
  const Json finding = main_finding_of(document);
  const Json causes = finding.is_object() ? finding.value("causes", Json::array()) : Json::array();
  if (causes.empty()) return "";
  const Json& cause = causes[0];
  const std::string place = text_at(cause, cause["library_site"].is_string() ? "library_site" : "site");
  return fmt::format("The main cause, with {}, is {}{}.", format_size(cause["bytes"]),
                     quote(text_at(cause, "summary")), place.empty() ? "" : ", at " + quote(place));
}

std::string repeat_line_of(const Json& document) {
  std::vector<std::string> words;
  // In quotes, a shell would not take it for the home folder.
  for (const std::string word : document["repeat"])
    words.push_back(word.starts_with("~/") ? "~/" + shell_quoted({word.substr(2)}) : shell_quoted({word}));
  return join(words, " ");
}

std::vector<VersionRow> versions_in(const Json& good, const Json& bad) {
  const StringMap in_good = facts_of(good);
  StringMap all = facts_of(bad);
  for (const auto& [name, value] : in_good) all.try_emplace(name);
  std::vector<VersionRow> rows;
  for (const auto& [name, value] : all) {
    const bool differs = good.is_object() && value != value_in(in_good, name);
    rows.push_back({name, shown_value(value_in(in_good, name)), shown_value(value),
                    differs || !is_package_factor(name) || name == "torch" || name == "numpy"});
  }
  std::ranges::stable_sort(
      rows, {}, [](const VersionRow& row) { return std::pair(!row.is_notable, row.good == row.bad); });
  return rows;
}

}  // namespace membisect
