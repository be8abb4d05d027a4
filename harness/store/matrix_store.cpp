#include "harness/store/matrix_store.hpp"

#include "harness/store/sql.hpp"
#include "harness/util/digest.hpp"

namespace membisect {
namespace {

std::optional<std::int64_t> optional_number(const SQLite::Column& column) {
  return column.isNull() ? std::nullopt : std::optional(column.getInt64());
}

}  // namespace

bool MatrixStore::insert(const CellRunRecord& record) {
  const CellRun& cell_run = record.cell_run;
  std::string environment;
  if (record.environment) {
    const std::string text = text_of_resolved(*record.environment);
    execute(database_, "INSERT OR IGNORE INTO environments VALUES (?, ?)", environment = digest(text), text);
  }
  const int added =
      execute(database_,
              "INSERT OR IGNORE INTO nights (id, workload, env, is_virtual, time, verdict, reason, steps, "
              "seconds, figures, "
              "environment, rev, setup, runner, host, platform, log_tail, bisect_note) "
              "VALUES (?, ?, ?, ?, ?, ?, ?, nullif(?, -1), ?, ?, nullif(?, ''), ?, ?, ?, ?, ?, ?, ?)",
              cell_run.id, record.cell_key.workload, record.cell_key.env, record.cell_key.is_virtual ? 1 : 0,
              cell_run.time, std::string(name_of(cell_run.verdict)), cell_run.reason,
              cell_run.steps.value_or(-1), cell_run.seconds, text_of_figures(cell_run.figures), environment,
              cell_run.rev, cell_run.setup, cell_run.origin.runner, cell_run.origin.host,
              cell_run.origin.platform, cell_run.log_tail, cell_run.bisect_note);
  if (!record.bisect_document.empty() &&
      execute(database_,
              "INSERT INTO results (document) SELECT ? FROM nights WHERE id = ? AND bisect IS NULL",
              record.bisect_document, cell_run.id) > 0)
    execute(database_, "UPDATE nights SET bisect = last_insert_rowid() WHERE id = ?", cell_run.id);
  return added > 0;
}

int MatrixStore::add(const std::vector<CellRunRecord>& records) {
  return writing(database_, [&] {
    int added = 0;
    for (const CellRunRecord& record : records) added += insert(record) ? 1 : 0;
    return added;
  });
}

std::vector<CellRun> MatrixStore::cell_runs_of(const CellKey& cell_key) {
  SQLite::Statement rows(
      database_,
      "SELECT id, time, verdict, reason, steps, seconds, figures, environment, rev, setup, runner, "
      "host, platform, log_tail, is_accepted, bisect, bisect_note FROM nights "
      "WHERE workload = ? AND env = ? AND is_virtual = ? ORDER BY time, id");
  SQLite::bind(rows, cell_key.workload, cell_key.env, cell_key.is_virtual ? 1 : 0);
  const auto text = [&](int column) { return rows.getColumn(column).getString(); };
  std::vector<CellRun> cell_runs;
  while (rows.executeStep()) {
    cell_runs.push_back({text(0), text(1), verdict_named(text(2)), text(3),
                         optional_number(rows.getColumn(4)), rows.getColumn(5).getDouble(),
                         figures_in(text(6)), text(7), text(8), text(9), Origin{text(10), text(11), text(12)},
                         text(13), rows.getColumn(14).getInt() != 0, optional_number(rows.getColumn(15)),
                         text(16)});
  }
  return cell_runs;
}

std::optional<ResolvedEnv> MatrixStore::environment_of(const CellRun& cell_run) {
  SQLite::Statement row(database_, "SELECT lock FROM environments WHERE digest = ?");
  row.bind(1, cell_run.environment);
  if (!row.executeStep()) return std::nullopt;
  ResolvedEnv environment = environment_in(row.getColumn(0).getString());
  environment.rev = cell_run.rev;
  return environment;
}

std::optional<StoredResult> MatrixStore::bisect_of(const CellRun& cell_run) {
  SQLite::Statement row(database_, "SELECT created, document FROM results WHERE id = ?");
  row.bind(1, cell_run.bisect.value_or(0));
  if (!row.executeStep()) return std::nullopt;
  return StoredResult{*cell_run.bisect, row.getColumn(0).getString(), row.getColumn(1).getString()};
}

std::filesystem::path MatrixStore::bundle_of(const CellRun& cell_run) const {
  return store_.folder() / "bundles" / ("night-" + cell_run.id);
}

void MatrixStore::amend(const CellRun& cell_run) {
  writing(database_, [&] {
    return execute(
        database_,
        "UPDATE nights SET is_accepted = max(is_accepted, ?), bisect = coalesce(nullif(?, 0), bisect), "
        "bisect_note = ? WHERE id = ?",
        cell_run.is_accepted ? 1 : 0, cell_run.bisect.value_or(0), cell_run.bisect_note, cell_run.id);
  });
}

}  // namespace membisect
