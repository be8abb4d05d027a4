#include "reports/text_report.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "model/text.hpp"
#include "model/units.hpp"
#include "model/version.hpp"
#include "reports/plot.hpp"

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
  if (finding["bytes_per_step"].is_number() && finding["shape"] == "sawtooth") {
    text += fmt::format("\n{} a step of the loop at {}, and then released",
                        format_size(finding["bytes_per_step"]), text_at(finding, "step"));
  } else if (finding["bytes_per_step"].is_number()) {
    text +=
        fmt::format("\n{} a step of the loop at {}, {} in all", counted(finding["bytes_per_step"], "byte"),
                    text_at(finding, "step"), format_size(finding["bytes"]));
    if (finding["onset"] > 0) text += fmt::format(", from step {}", finding["onset"].get<long long>());
  } else if (finding["step"].is_string()) {
    text += finding["kind"] == "peak" && finding["onset"].is_number()
                ? fmt::format(", in step {} of", finding["onset"].get<long long>())
                : ", in";
    text += " the loop at " + text_at(finding, "step");
  }
  for (const auto& [key, what] :
       {std::pair("descriptors_per_step", "open files"), {"processes_per_step", "processes"}}) {
    if (finding.value(key, Json()).is_number())
      text += fmt::format("\n{} grow too, by {:.2g} a step", what, finding[key].get<double>());
  }
  return text;
}

std::string forecast_text(const Json& forecast) {
  if (!forecast.is_object()) return "";
  const std::string time = format_duration(forecast["seconds"]);
  if (!forecast["steps"].is_number())
    return fmt::format("at this rate it reaches {} in about {}", text_at(forecast, "resource"), time);
  // Two digits are all that a forecast is good for.
  const auto steps =
      static_cast<long long>(std::stod(fmt::format("{:.2g}", forecast["steps"].get<double>())));
  return fmt::format("at this rate it reaches {} in about {} ({})", text_at(forecast, "resource"),
                     counted(steps, "more step"), time);
}

enum class Detail : std::uint8_t { brief, with_plot, with_plot_and_remedy };

void add_finding(Rows& rows, const Json& finding, Detail detail) {
  rows.add("Finding", finding_text(finding));
  if (const std::string site = text_at(finding, "site"); !site.empty())
    rows.add("Where", site + (text_at(finding, "code").empty() ? "" : "    " + text_at(finding, "code")));
  if (const std::string why = text_at(finding, "why_no_site"); !why.empty())
    rows.add("Where", "not known: " + why);
  rows.add("Held by", text_at(finding, "held_by"));
  if (detail == Detail::brief) return;
  if (detail == Detail::with_plot_and_remedy) rows.add("Remedy", text_at(finding, "remedy"));
  rows.add("Impact", forecast_text(finding.value("runs_out", Json())));
  std::vector<Reading> curve;
  for (const Json& point : finding.value("curve", Json::array())) curve.push_back({point[0], point[1]});
  rows.add("", plot_of(curve, finding["step"].is_string() ? "step" : "ms"));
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
  // Where a change is to blame, undoing it is the remedy.
  if (document["finding"].is_object())
    add_finding(rows, document["finding"],
                document["outcome"] == "workload" ? Detail::with_plot_and_remedy : Detail::with_plot);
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
  Detail detail = Detail::with_plot_and_remedy;
  for (const Json& finding : document["findings"])
    add_finding(rows, finding, std::exchange(detail, Detail::brief));
  Names peaks;
  for (const auto& [metric, bytes] : document["peaks"].items()) {
    if (bytes.is_number() && bytes > 0) peaks.push_back(metric + " " + format_size(bytes));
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
