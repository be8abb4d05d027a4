#include <fmt/format.h>

#include <algorithm>

#include "model/text.hpp"
#include "reports/matrix/trend.hpp"
#include "reports/matrix/wording.hpp"

namespace membisect {
namespace {

constexpr const char* page_head = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Memory matrix</title>
<style>
:root{color-scheme:light dark;--ink:#1f2328;--dim:#59636e;--rule:#d1d9e0;--good:#1a7f37;--bad:#cf222e;--odd:#9a6700;--new:#0969da}
@media(prefers-color-scheme:dark){:root{--ink:#e6edf3;--dim:#9198a1;--rule:#3d444d;--good:#3fb950;--bad:#f85149;--odd:#d29922;--new:#4493f8}}
body{font:15px/1.45 system-ui,sans-serif;color:var(--ink);margin:2em auto;padding:0 1.5em;max-width:78em}
h1{font-size:1.5em;margin:0}h2{font-size:1.05em;margin:0;overflow-wrap:anywhere}
p{margin:.4em 0;white-space:pre-wrap;overflow-wrap:anywhere}small,dt{color:var(--dim)}
.grid{overflow-x:auto;margin:1.2em 0}table{border-collapse:collapse}
th,td{border:1px solid var(--rule);padding:.35em .6em;text-align:left;font-weight:500;vertical-align:top}
th{overflow-wrap:anywhere;min-width:8em;max-width:26em}td a{display:block;color:inherit;text-decoration:none}td svg{display:block}
td:has(.regressed:not(.dot)),td:has(.known:not(.dot)){background:#f8514922}
b,.dot{color:var(--odd)}.passed,.cured{color:var(--good)}.baseline{color:var(--new)}.regressed,.known{color:var(--bad)}
section{border-top:1px solid var(--rule);padding:1em 0}section:target h2{text-decoration:underline}
dl{display:grid;grid-template-columns:max-content minmax(0,1fr);gap:.1em 1em;margin:.5em 0}
dd{margin:0;white-space:pre-wrap;overflow-wrap:anywhere;font-family:ui-monospace,monospace;font-size:.9em}
summary{cursor:pointer;color:var(--dim)}svg{max-width:100%}text{font-size:110px;fill:var(--dim)}
path{fill:none;stroke-linecap:round;stroke-linejoin:round}.line{stroke:var(--ink);stroke-width:14}
.dot{stroke:currentColor;stroke-width:60}.level{stroke:var(--new);stroke-width:8}
.limit{stroke:var(--bad);stroke-width:8;stroke-dasharray:30 40}
</style>
<h1>Memory matrix</h1>
)";

std::string badge_for(Status status) { return fmt::format(R"(<b class="{0}">{0}</b>)", name_of(status)); }

std::string square_for(const CellReport& cell) {
  const std::vector<Metric> metrics = metrics_to_plot(cell);
  const auto peak =
      metrics.empty() || cell.latest() == nullptr ? std::nullopt : cell.latest()->peak(metrics[0]);
  return fmt::format(R"(<td><a href="#{}">{} <small>{}</small>{}</a>)", cell.id,
                     badge_for(cell.cell_state.status), peak ? format_size(*peak) : "",
                     metrics.empty() ? "" : trend_picture(cell, metrics[0], TrendSize::in_grid));
}

/// Environments go down the page, since there are more of them and their names are longer.
std::string grid_of(const CellReports& cells) {
  std::vector<std::string> workloads;
  std::vector<std::string> envs;
  std::map<std::pair<std::string, std::string>, const CellReport*> squares;
  for (const CellReport& cell : cells) {
    const std::string env = column_of(cell.cell_key);
    if (std::ranges::count(workloads, cell.cell_key.workload) == 0)
      workloads.push_back(cell.cell_key.workload);
    if (std::ranges::count(envs, env) == 0) envs.push_back(env);
    squares[{env, cell.cell_key.workload}] = &cell;
  }
  std::string grid = R"(<div class="grid"><table><tr><td>)";
  for (const std::string& workload : workloads) grid += R"(<th scope="col">)" + as_markup(workload);
  for (const std::string& env : envs) {
    grid += "\n<tr><th scope=\"row\">" + as_markup(env);
    for (const std::string& workload : workloads) {
      const auto square = squares.find({env, workload});
      grid += square == squares.end() ? "<td><small>not in the matrix</small>" : square_for(*square->second);
    }
  }
  return grid + "</table></div>\n";
}

std::string section_for(const CellReport& cell) {
  std::string text = fmt::format("<section id=\"{}\"><h2>{} {} on {}</h2><p>{}</p><dl>", cell.id,
                                 badge_for(cell.cell_state.status), as_markup(cell.cell_key.workload),
                                 as_markup(column_of(cell.cell_key)), as_markup(cell.cell_state.reason));
  for (const auto& [label, fact] : facts_of(cell)) {
    text +=
        fmt::format("<dt>{}<dd>{}", label,
                    label == "Bundle" ? fmt::format(R"(<a href="{0}/report.html">{0}</a>)", as_markup(fact))
                                      : as_markup(fact));
  }
  text += "</dl>";
  for (const Metric metric : metrics_to_plot(cell)) text += trend_picture(cell, metric, TrendSize::with_axes);
  if (cell.environment) {
    const CellRun& cell_run = cell.cell_runs.back();
    std::vector<std::string> factors;
    const Point point = contents_of(*cell.environment);
    for (const auto& [factor, value] : point) factors.push_back(factor + " " + brief_value(point, factor));
    text += fmt::format("<details><summary>What it resolved to on {}{}</summary><p>{}</p></details>",
                        cell_run.day(),
                        cell_run.origin.host.empty() ? "" : ", run on " + as_markup(cell_run.origin.host),
                        as_markup(join(factors)));
  }
  return text + "</section>\n";
}

}  // namespace

std::string matrix_page(const CellReports& cells) {
  std::string day;
  for (const CellReport& cell : cells)
    day = std::max(day, cell.latest() == nullptr ? "" : cell.latest()->day());
  std::string page = page_head +
                     fmt::format(
                         "<p>{}{}</p><small>Each point is a night's peak, without what imports cost. The "
                         "blue line is the baseline, and the "
                         "dashed one the limit. A dot below a plot is a night without a figure.</small>\n",
                         day.empty() ? "" : day + ": ", headline_of(cells)) +
                     grid_of(cells);
  for (const CellReport* cell : worst_first(cells)) page += section_for(*cell);
  return page + "</html>\n";
}

}  // namespace membisect
