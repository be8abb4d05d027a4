#include "reports/text_report.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "model/text.hpp"
#include "model/units.hpp"
#include "model/version.hpp"

namespace membisect {
namespace {

using Json = nlohmann::ordered_json;
using Names = std::vector<std::string>;

class Rows {
 public:
  /// Nothing for an empty text; further lines go under the first.
  void add(std::string_view label, std::string_view text) {
    if (text.empty()) return;
    for (const std::string_view line : split(text, '\n'))
      text_ += fmt::format("{:<10}{}\n", std::exchange(label, ""), printable(line));
  }
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

std::string text_at(const Json& object, const char* key) {
  return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : "";
}

std::string abridged(Names names) {
  constexpr std::size_t most = 8;
  if (names.size() <= most + 1) return join(names);
  const std::size_t others = names.size() - most;
  names.resize(most);
  return fmt::format("{} and {} more", join(names), others);
}

/// Older release first, whichever side it is on.
std::string change_of(const Json& culprit) {
  const std::string factor = culprit["factor"];
  const std::string good = culprit["good"];
  const std::string bad = culprit["bad"];
  const auto good_version = Version::parse(good);
  const auto bad_version = Version::parse(bad);
  const bool is_fix = !contains(factor, ".") && good_version && bad_version && *bad_version < *good_version;
  return is_fix ? fmt::format("{} {} -> {} (the fix)", factor, bad, good)
                : fmt::format("{} {} -> {}", factor, good, bad);
}

std::string finding_text(const Json& finding) {
  std::string text = finding["summary"];
  if (finding["bytes_per_step"].is_number()) {
    text +=
        fmt::format("\n{} a step of the loop at {}, {} in all", counted(finding["bytes_per_step"], "byte"),
                    text_at(finding, "step"), format_size(finding["bytes"]));
    if (finding["onset"] > 0) text += fmt::format(", from step {}", finding["onset"].get<long long>());
  } else if (finding["step"].is_string()) {
    text += ", in the loop at " + text_at(finding, "step");
  }
  return text;
}

void add_changes(Rows& rows, const char* label, const Json& changes) {
  const Json* previous = nullptr;
  for (const Json& change : changes) {
    const bool has_partner = previous != nullptr && (*previous)["group"] == change["group"];
    rows.add(has_partner ? "  with" : label,
             change_of(change) + (changes.size() > 1 ? ", " + format_size(change["bytes"]) : ""));
    if (change.contains("finding") && change["finding"] != changes[0]["finding"])
      rows.add("", "brings a " + text_at(change["finding"], "summary"));
    if (!change["skipped"].empty())
      rows.add("", "or one of these between them, which could not be tested: " + abridged(change["skipped"]));
    if (!change["moved_with"].empty())
      rows.add("", "these had to move with it: " + abridged(change["moved_with"]));
    previous = &change;
  }
}

void add_log(Rows& rows, const Json& document) {
  if (text_at(document, "log_tail").empty()) return;
  rows.add("Log", text_at(document, "log"));
  rows.add("", text_at(document, "log_tail"));
}

std::string bisect_text(const Json& document) {
  Rows rows;
  add_changes(rows, "Culprit", document["culprits"]);
  if (document["outcome"] != "found") rows.add("Outcome", text_at(document, "outcome"));
  add_changes(rows, "Suspect", document["suspects"]);
  if (document["finding"].is_object()) rows.add("Finding", finding_text(document["finding"]));
  rows.add("Because", text_at(document, "reason"));
  rows.add("Cleared", abridged(document["cleared"]));
  rows.add("Untested", abridged(document["not_tested"]));
  const int cached = document["trials_cached"];
  rows.add("Evidence",
           fmt::format("{}{}{}, {}", counted(document["trials"].get<int>() + cached, "trial"),
                       document["steps"].is_number() ? " of " + counted(document["steps"], "step") : "",
                       cached > 0 ? fmt::format(" ({} stored)", cached) : "",
                       format_duration(document["seconds"])));
  add_log(rows, document);
  return rows.text();
}

std::string run_text(const Json& document) {
  Rows rows;
  rows.add("Verdict", text_at(document, "verdict"));
  rows.add("Because", text_at(document, "reason"));
  for (const Json& finding : document["findings"]) rows.add("Finding", finding_text(finding));
  Names peaks;
  for (const auto& [metric, bytes] : document["peaks"].items()) {
    if (bytes.is_number()) peaks.push_back(metric + " " + format_size(bytes));
  }
  rows.add("Peaks", join(peaks));
  if (document["import_bytes"].is_number())
    rows.add("Imports", format_size(document["import_bytes"]) + " of the heap");
  const Json& observed = document["observed"];
  const std::string steps =
      observed["steps"].is_number()
          ? fmt::format("{} of {} in ", counted(observed["steps"], "step"), text_at(observed, "step"))
          : "";
  rows.add("Observed", fmt::format("{}{}, ended by {}", steps, format_duration(observed["seconds"]),
                                   text_at(observed, "ended_by")));
  add_log(rows, document);
  return rows.text();
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  for (const char byte : text) {
    const bool is_control =
        (static_cast<unsigned char>(byte) < 0x20 && byte != '\n' && byte != '\t') || byte == 0x7F;
    shown += is_control ? fmt::format("\\x{:02x}", byte) : std::string(1, byte);
  }
  return shown;
}

std::string text_of_result(const std::string& document) {
  const Json json = Json::parse(document);
  return (json["command"] == "run" ? run_text(json) : bisect_text(json)) +
         fmt::format("{:<10}membisect report {}\n", "Again", json["id"].get<long long>());
}

std::string text_of_listing(const std::string& document) {
  const Json json = Json::parse(document);
  if (json["results"].empty()) return "No results are stored here yet.\n";
  constexpr const char* row = "{:>4}  {:<20}  {:<7}  {:<32}  {}\n";
  std::string text = fmt::format(row, "ID", "WHEN", "COMMAND", "RESULT", "WORKLOAD");
  for (const Json& result : json["results"]) {
    Names answer;
    for (const Json& culprit : result.value("culprits", Json::array())) answer.push_back(change_of(culprit));
    if (answer.empty()) answer = {text_at(result, "verdict") + text_at(result, "outcome")};
    text += printable(fmt::format(row, result["id"].get<long long>(), text_at(result, "created"),
                                  text_at(result, "command"), join(answer),
                                  split(shell_quoted(result["workload"]), '\n')[0]));
  }
  return text;
}

}  // namespace membisect
