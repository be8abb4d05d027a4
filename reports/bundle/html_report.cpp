// report.html: one file with no script, which asks the network for nothing.

#include <fmt/format.h>

#include <cmath>

#include "model/text.hpp"
#include "reports/bundle/bundle.hpp"
#include "reports/text_parts.hpp"
#include "reports/text_report.hpp"

namespace membisect {
namespace {

constexpr const char* page_style = R"(
:root { color-scheme: light dark; --ink: #1d232a; --soft: #5c6672; --line: #d9dee4; --panel: #f5f7f9;
  --good: #0b72b9; --bad: #d1490a; background: #fff }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ec; --soft: #9aa5b1; --line: #39424c; --panel: #1d232a;
  --good: #58b4f5; --bad: #ff8f57; background: #13171c } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; line-height: 1.25; overflow-wrap: anywhere } h2 { font-size: 1.15rem; margin-top: 2rem }
pre, code { font: 13px/1.45 ui-monospace, monospace }
pre { background: var(--panel); padding: .8rem 1rem; border-radius: 6px; overflow-x: auto }
table { border-collapse: collapse; margin-bottom: 1rem } th { color: var(--soft); font-weight: 500 }
td, th { text-align: left; vertical-align: top; padding: .3rem 1.2rem .3rem 0; border-bottom: 1px solid var(--line);
  overflow-wrap: anywhere; min-width: 2.5em }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 26rem), 1fr)); gap: 1rem }
figure { margin: 0 } figcaption { font-weight: 600 } small { color: var(--soft); font-weight: 400 }
svg { width: 100% } svg text { font-size: 12px; fill: var(--soft) } svg line { stroke: var(--line) }
polyline { fill: none; stroke: currentColor; stroke-width: 2.2; stroke-linejoin: round }
.bar { display: inline-block; height: .8em; margin-right: .5em; background: currentColor; border-radius: 2px }
td .good, td .bad { white-space: nowrap } ins, del { text-decoration: none } ins { color: var(--bad) } del { color: var(--good) }
polyline.good { stroke-dasharray: 6 4 } .good { color: var(--good) } .bad { color: var(--bad) }
)";

std::string html(const std::string& text) {
  std::string out;
  for (const char byte : printable(text))
    out += contains("&<>\"'", std::string(1, byte)) ? fmt::format("&#{};", int{byte}) : std::string(1, byte);
  return out;
}

std::string in_code(const std::string& text) { return "<code>" + html(text) + "</code>"; }

std::string section(const char* id, const char* heading, const std::string& body) {
  return body.empty() ? ""
                      : fmt::format("<section id=\"{}\">\n<h2>{}</h2>\n{}</section>\n", id, heading, body);
}

/// The cells are HTML.
std::string table(const std::vector<std::string>& heads, const std::vector<std::vector<std::string>>& rows) {
  if (rows.empty()) return "";
  std::string text = fmt::format("<table>\n<tr><th>{}</tr>\n", fmt::join(heads, "<th>"));
  for (const auto& row : rows) text += fmt::format("<tr><td>{}</tr>\n", fmt::join(row, "<td>"));
  return text + "</table>\n";
}

/// A result from before curves were stored, or of a file, has only its findings' own.
Json curves_in(const Json& document) {
  if (document.contains("curves")) return document["curves"];
  Json findings = document.value("findings", Json::array());
  if (document.value("finding", Json()).is_object()) findings.push_back(document["finding"]);
  for (Json& finding : findings) {
    finding["points"] = finding.value("curve", Json::array());
    finding["over"] = finding.value("step", Json()).is_string() ? "step" : "ms";
  }
  return findings;
}

std::string caption_of(const Json& curve) {
  std::string caption = text_at(curve, "metric");
  for (const char* key : {"rank", "device"}) {
    if (curve.value(key, Json()).is_number()) caption += fmt::format(", {} {}", key, curve[key].dump());
  }
  return caption + (text_at(curve, "process") == "worker" ? ", a worker" : "");
}

std::string chart_of(const std::string& caption, const std::vector<Json>& curves) {
  constexpr double left = 76;
  constexpr double width = 430;
  constexpr double top = 12;
  constexpr double height = 190;
  double last = 1;
  double highest = kib;
  for (const Json& curve : curves) {
    for (const Json& point : curve["points"])
      last = std::max<double>(last, point[0]), highest = std::max<double>(highest, point[1]);
  }
  const double unit = std::exp2(std::ceil(std::log2(highest / 5)));
  const int marks = static_cast<int>(std::ceil(highest / unit));
  const auto y_of = [&](double bytes) { return top + height * (1 - std::max(0.0, bytes) / (unit * marks)); };
  std::string shapes;
  for (int mark = 0; mark <= marks; ++mark) {
    shapes += fmt::format(
        R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/><text x="{3}" y="{2:.1f}" dy="4" text-anchor="end">{4}</text>)",
        left, left + width, y_of(unit * mark), left - 6, format_size(std::llround(unit * mark)));
  }
  shapes +=
      fmt::format(R"(<text x="{0}" y="{2}">0</text><text x="{1}" y="{2}" text-anchor="end">{3} {4}</text>)",
                  left, left + width, top + height + 18, html(text_at(curves[0], "over")), last);
  std::string legend = curves[0].value("peaks", false) ? " the most in each step" : "";
  for (const Json& curve : curves) {
    const bool is_good = text_at(curve, "side") == "good";
    std::string points;
    for (const Json& point : curve["points"])
      points += fmt::format("{:.1f},{:.1f} ", left + width * point[0].get<double>() / last, y_of(point[1]));
    shapes += fmt::format("\n<polyline class=\"{}\" points=\"{}\"/>", is_good ? "good" : "bad", points);
    legend += fmt::format(R"( <span class="{}">{} {} ends at {}</span>)", is_good ? "good" : "bad",
                          is_good ? "╌╌" : "──", html(text_at(curve, "side")),
                          format_size(curve["points"].back()[1]));
  }
  return fmt::format(
      "<figure><figcaption>{0}<br><small>{1}</small></figcaption>\n"
      "<svg viewBox=\"0 0 520 228\" role=\"img\" aria-label=\"{0}\">{2}</svg></figure>\n",
      html(caption), legend, shapes);
}

/// A climb, or a gap between the sides, of a tenth and of 4 MiB. The first steps warm up.
bool shows_something(const std::vector<Json>& curves) {
  std::vector<double> levels;
  for (const Json& curve : curves) {
    const Json& points = curve["points"];
    for (std::size_t at = points.size() / 3; at < points.size(); ++at) levels.push_back(points[at][1]);
  }
  const auto [low, high] = std::ranges::minmax(levels);
  return high - low >= std::max<double>(4 * mib, high / 10);
}

std::string charts_in(const Json& document) {
  const std::string followed = text_at(main_finding_of(document), "metric");
  std::map<std::tuple<bool, std::string, std::size_t, std::string>, std::vector<Json>> charts;
  for (const Json& curve : curves_in(document)) {
    const std::string metric = text_at(curve, "metric");
    const std::string caption = caption_of(curve);
    if (!curve["points"].empty())
      charts[{metric != followed, metric, caption.size(), caption}].push_back(curve);
  }
  std::string text;
  for (const auto& [order, curves] : charts) {
    const bool is_other_metric = std::get<0>(order);
    if (!is_other_metric || text.empty() || shows_something(curves))
      text += chart_of(std::get<3>(order), curves);
  }
  return text.empty() ? "" : "<div class=\"charts\">\n" + text + "</div>\n";
}

std::string search_in(const Json& document) {
  std::vector<std::vector<std::string>> rows;
  for (const Json& line : document.value("evidence", Json::array())) {
    const std::string result = text_at(line, "result");
    const char* style = result.starts_with("good") ? "good" : result.starts_with("bad") ? "bad" : "";
    rows.push_back({std::to_string(rows.size() + 1), html(text_at(line, "environment")),
                    fmt::format(R"(<b class="{}">{}</b>)", style, html(result)),
                    html(text_at(line, "detail"))});
  }
  return table({"", "Environment", "Result", "Measured"}, rows);
}

std::string bar(const char* side, const Json& bytes, double longest) {
  constexpr double ems = 9;
  return fmt::format(R"(<span class="{}"><span class="bar" style="width: {:.2f}em"></span>{}</span>)", side,
                     ems * bytes.get<double>() / std::max(1.0, longest), format_size(bytes));
}

/// Each row has a `good` and a `bad` figure.
std::string side_by_side(const char* heading, const Json& rows, std::string (*label)(const Json&)) {
  double longest = 0;
  for (const Json& row : rows)
    longest = std::max({longest, row["good"].get<double>(), row["bad"].get<double>()});
  std::vector<std::vector<std::string>> cells;
  for (const Json& row : rows)
    cells.push_back({label(row), bar("good", row["good"], longest), bar("bad", row["bad"], longest)});
  return table({heading, "Good", "Bad"}, cells);
}

std::string peaks_in(const Json& document) {
  const Json sides = document.value("peaks_by_role", Json::object());
  Json roles = Json::array();
  for (const char* role : block_role_names) {
    if (sides.empty() || !sides["good"].is_object() || !sides["bad"].is_object()) break;
    if (sides["good"][role] > kib || sides["bad"][role] > kib)
      roles.push_back({{"role", role}, {"good", sides["good"][role]}, {"bad", sides["bad"][role]}});
  }
  return side_by_side("Role", roles, [](const Json& row) { return html(row["role"]); }) +
         side_by_side("Library line", document.value("library_lines", Json::array()), [](const Json& row) {
           return in_code(row["site"]) + "<br><small>" + in_code(text_at(row, "code")) + "</small>";
         });
}

std::string releases_in(const Json& document) {
  const Json releases = document.value("peaks_by_release", Json::array());
  double longest = 0;
  for (const Json& one : releases) longest = std::max<double>(longest, one["bytes"]);
  std::vector<std::vector<std::string>> rows;
  for (const Json& one : releases)
    rows.push_back({html(one["release"]), bar(one["good"] == true ? "good" : "bad", one["bytes"], longest)});
  return rows.empty() ? "" : table({html(document["culprits"][0]["factor"]), "Peak"}, rows);
}

std::string changed_code_in(const Json& document) {
  const std::string patch = text_at(document, "changed_code");
  std::string text;
  for (const std::string_view line : split(trimmed(patch), '\n')) {
    const char* tag = line.starts_with('+') ? "ins" : line.starts_with('-') ? "del" : "span";
    text += fmt::format("<{0}>{1}</{0}>\n", tag, html(std::string(line)));
  }
  return patch.empty() ? "" : "<pre>" + text + "</pre>\n";
}

std::string sites_in(const Json& document) {
  std::vector<std::vector<std::string>> rows;
  const auto size_of = [](const Json& bytes) { return bytes.is_number() ? format_size(bytes) : ""; };
  for (const Json& one : document.value("sites", Json::array()))
    rows.push_back({in_code(text_at(one, "site")), in_code(text_at(one, "code")), size_of(one["good"]),
                    size_of(one["bad"])});
  if (!rows.empty())
    return table({"Line", "Code", "Most at the good environment", "Most at the bad environment"}, rows);
  Json findings = document.value("findings", Json::array());
  findings.push_back(document.value("finding", Json()));
  for (const Json& finding : findings) {
    if (text_at(finding, "site").empty()) continue;
    rows.push_back({in_code(text_at(finding, "site")), in_code(text_at(finding, "code")),
                    size_of(finding["bytes"]), html(text_at(finding, "held_by"))});
  }
  return table({"Line", "Code", "Growth", "Held by"}, rows);
}

std::string reproducer_in(const Json& document) {
  const Json made = document.value("reproducer", Json::object());
  std::string text = text_at(made, "note").empty() ? "" : "<p>" + html(text_at(made, "note")) + "</p>\n";
  if (text_at(made, "source").empty()) return text;
  std::vector<std::vector<std::string>> rows;
  for (const char* side : {"bad", "good"}) {
    if (const std::string output = text_at(document["sides"][side], "output"); !output.empty())
      rows.push_back({fmt::format(R"(<b class="{0}">{0}</b>)", side), in_code(output)});
  }
  return text + table({"Side", in_code(shell_quoted(made["launch"])) + " prints"}, rows) + "<pre>" +
         html(made["source"]) + "</pre>\n";
}

std::string versions_table_in(const Json& document) {
  const Json& sides = document.contains("sides") ? document["sides"] : document;
  const Json good = sides.value("good", Json());
  std::array<std::vector<std::vector<std::string>>, 2> rows;
  for (const VersionRow& one : versions_in(good, sides.value("bad", document.value("environment", Json())))) {
    auto& row = rows.at(one.is_notable ? 0 : 1).emplace_back(std::vector{html(one.name), html(one.bad)});
    if (good.is_object()) row.push_back(html(one.good));
  }
  const auto heads = good.is_object() ? std::vector<std::string>{"", "Bad", "Good"}
                                      : std::vector<std::string>{"", "Version"};
  return table(heads, rows[0]) + (rows[1].empty() ? ""
                                                  : "<details><summary>Other packages</summary>\n" +
                                                        table(heads, rows[1]) + "</details>\n");
}

/// The terminal's text, less its plot and the lines that mean something only on that machine.
std::string summary_in(Json document) {
  document["bundle"] = nullptr;
  if (document.value("finding", Json()).is_object()) document["finding"].erase("curve");
  if (document.contains("findings")) {
    for (Json& finding : document["findings"]) finding.erase("curve");
  }
  const std::string text = text_of_result(dumped(document));
  return "<pre id=\"summary\">" + html(text.substr(0, text.rfind("\nAgain"))) + "</pre>\n";
}

}  // namespace

std::string html_of(const std::string& document) {
  const Json json = Json::parse(document);
  const std::string cause = main_cause_of(json, in_code);
  const std::string repeat = json.contains("repeat") ? "<pre>" + html(repeat_line_of(json)) + "</pre>\n" : "";
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}</title>
<style>{1}</style>
<h1>{0}</h1>
)",
                     title_of(json, html), page_style) +
         (cause.empty() ? "" : "<p>" + cause + "</p>\n") + summary_in(json) +
         section("code", "The code that changed", changed_code_in(json)) +
         section("peaks", "The two peaks", peaks_in(json)) +
         section("releases", "The peak with each release tried", releases_in(json)) +
         section("curves", "Memory", charts_in(json)) + section("sites", "Where", sites_in(json)) +
         section("search", "The path of the search", search_in(json)) +
         section("reproducer", "Reproducer", reproducer_in(json)) +
         section("versions", "Versions", versions_table_in(json)) +
         section("repeat", "To repeat it", repeat) + "</html>\n";
}

}  // namespace membisect
