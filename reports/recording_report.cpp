#include "reports/recording_report.hpp"

#include <fmt/format.h>

#include "model/text.hpp"
#include "reports/json_report.hpp"
#include "reports/text_parts.hpp"
#include "reports/text_report.hpp"

namespace membisect {
namespace {

Json json_of_agreement(const Agreement& agreement) {
  return {{"metric", name_of(agreement.metric)},
          {"rank", or_null(agreement.rank)},
          {"matches", agreement.is_close},
          {"peak", {{"original", agreement.original_peak}, {"replay", agreement.replay_peak}}},
          {"worst_step",
           {{"step", agreement.worst_step},
            {"original", agreement.original_at_worst},
            {"replay", agreement.replay_at_worst}}}};
}

std::string beside_original(const Json& pair) {
  const Bytes original = pair["original"];
  const Bytes replay = pair["replay"];
  if (original == replay) return format_size(replay) + " in both";
  const std::string both =
      fmt::format("{} against the original's {}", format_size(replay), format_size(original));
  return original == 0
             ? both
             : fmt::format("{} ({:+.2f}%)", both,
                           100.0 * static_cast<double>(replay - original) / static_cast<double>(original));
}

void add_replay(Rows& rows, const Json& replay) {
  if (replay["matches"].is_null()) return rows.add("Replay", "failed: " + text_at(replay, "problem"));
  std::string text = replay["matches"] == true ? "matches the original within 2%"
                                               : "differs from the original by more than 2%";
  for (const Json& metric : replay["metrics"]) {
    text += fmt::format("\n{}{}: peak {}; at step {}, the least alike, {}", text_at(metric, "metric"),
                        metric["rank"].is_null() ? "" : ", rank " + metric["rank"].dump(),
                        beside_original(metric["peak"]), metric["worst_step"]["step"].dump(),
                        beside_original(metric["worst_step"]));
  }
  rows.add("Replay", text);
}

}  // namespace

std::string document_of(const RecordResult& result, const std::string& label) {
  Json gaps = Json::array();
  for (const auto& [what, stand_in] : result.gaps) gaps.push_back({{"what", what}, {"stand_in", stand_in}});
  Json replay;
  if (result.replay) {
    Json metrics = Json::array();
    for (const Agreement& agreement : result.agreements) metrics.push_back(json_of_agreement(agreement));
    const bool matches = std::ranges::all_of(result.agreements, &Agreement::is_close);
    const bool is_unexplained = metrics.empty() && result.replay->problem.empty();
    replay = {
        {"matches", metrics.empty() ? Json() : Json(matches)},
        {"problem", or_null(is_unexplained ? "it has no tensor bytes to compare" : result.replay->problem)},
        {"metrics", metrics}};
  }
  const Trial& failed =
      result.replay && !ran_as_asked(result.replay->ending) ? *result.replay : result.original;
  const auto if_written = [&](const Json& value) { return result.file.empty() ? Json() : value; };
  const std::string& problem = result.original.problem.empty() ? result.problem : result.original.problem;
  return dumped({{"schema", json_schema},
                 {"command", "record"},
                 {"file", or_null(result.file)},
                 {"problem", or_null(problem)},
                 {"bytes", if_written(result.bytes)},
                 {"steps", if_written(result.steps)},
                 {"step", or_null(result.step)},
                 {"ranks", if_written(result.ranks)},
                 {"calls", if_written(result.calls)},
                 {"can_repeat", if_written(result.can_repeat)},
                 {"ended_by", name_of(result.original.ending)},
                 {"gaps", gaps},
                 {"replay", replay},
                 {"measured_on", result.original.series.measured_on()},
                 {"environment", json_of_environment(result.environment, label)},
                 {"log", failed.log.string()},
                 {"log_tail", ran_as_asked(failed.ending) ? Json() : or_null(failed.log_tail)}});
}

std::string text_of_record(const std::string& document) {
  const Json json = Json::parse(document);
  const std::string problem = text_at(json, "problem");
  Rows rows;
  if (json["file"].is_null()) {
    rows.add("Recorded", "nothing: " + problem);
  } else {
    rows.add("Recorded",
             fmt::format("{}, {}: {} of {}, {}, {}", text_at(json, "file"), format_size(json["bytes"]),
                         counted(json["steps"], "step"), text_at(json, "step"),
                         counted(json["ranks"], "rank"), counted(json["calls"], "operator call")));
    if (!problem.empty()) rows.add("Cut", "after the last whole step: " + problem);
    rows.add("Repeats", json["can_repeat"] == true
                            ? "its steady steps, for as long as --steps or --duration asks"
                            : "no: its last steps are too few, unlike or still growing");
    for (const Json& gap : json["gaps"])
      rows.add("Missed", fmt::format("{}\nin its place: {}", text_at(gap, "what"), text_at(gap, "stand_in")));
    add_replay(rows, json["replay"]);
    if (json["measured_on"] == "virtual-gpu") rows.add("Virtual", "the GPU's figures are a prediction");
  }
  add_log(rows, json);
  return printable(rows.text());
}

}  // namespace membisect
