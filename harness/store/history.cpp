#include "harness/store/history.hpp"

#include "harness/store/sql.hpp"
#include "harness/system/digest.hpp"

namespace membisect {
namespace {

std::optional<std::int64_t> optional_number(const SQLite::Column& column) {
  return column.isNull() ? std::nullopt : std::optional(column.getInt64());
}

}  // namespace

bool History::insert(const NightRecord& record) {
  const Night& night = record.night;
  std::string environment;
  if (record.lock) {
    const std::string text = text_of_lock(*record.lock);
    execute(database_, "INSERT OR IGNORE INTO environments VALUES (?, ?)", environment = digest(text), text);
  }
  const int added =
      execute(database_,
              "INSERT OR IGNORE INTO nights (id, workload, env, is_virtual, time, verdict, reason, steps, "
              "seconds, figures, "
              "environment, rev, setup, runner, host, platform, log_tail, bisect_note) "
              "VALUES (?, ?, ?, ?, ?, ?, ?, nullif(?, -1), ?, ?, nullif(?, ''), ?, ?, ?, ?, ?, ?, ?)",
              night.id, record.track.workload, record.track.env, record.track.is_virtual ? 1 : 0, night.time,
              std::string(name_of(night.verdict)), night.reason, night.steps.value_or(-1), night.seconds,
              text_of_figures(night.figures), environment, night.rev, night.setup, night.origin.runner,
              night.origin.host, night.origin.platform, night.log_tail, night.bisect_note);
  if (!record.bisect_document.empty() &&
      execute(database_,
              "INSERT INTO results (document) SELECT ? FROM nights WHERE id = ? AND bisect IS NULL",
              record.bisect_document, night.id) > 0)
    execute(database_, "UPDATE nights SET bisect = last_insert_rowid() WHERE id = ?", night.id);
  return added > 0;
}

int History::add(const std::vector<NightRecord>& records) {
  return writing(database_, [&] {
    int added = 0;
    for (const NightRecord& record : records) added += insert(record) ? 1 : 0;
    return added;
  });
}

std::vector<Night> History::nights_of(const Track& track) {
  SQLite::Statement rows(
      database_,
      "SELECT id, time, verdict, reason, steps, seconds, figures, environment, rev, setup, runner, "
      "host, platform, log_tail, is_accepted, bisect, bisect_note FROM nights "
      "WHERE workload = ? AND env = ? AND is_virtual = ? ORDER BY time, id");
  SQLite::bind(rows, track.workload, track.env, track.is_virtual ? 1 : 0);
  const auto text = [&](int column) { return rows.getColumn(column).getString(); };
  std::vector<Night> nights;
  while (rows.executeStep()) {
    nights.push_back({text(0), text(1), verdict_named(text(2)), text(3), optional_number(rows.getColumn(4)),
                      rows.getColumn(5).getDouble(), figures_in(text(6)), text(7), text(8), text(9),
                      Origin{text(10), text(11), text(12)}, text(13), rows.getColumn(14).getInt() != 0,
                      optional_number(rows.getColumn(15)), text(16)});
  }
  return nights;
}

std::optional<Lock> History::lock_of(const Night& night) {
  SQLite::Statement row(database_, "SELECT lock FROM environments WHERE digest = ?");
  row.bind(1, night.environment);
  if (!row.executeStep()) return std::nullopt;
  Lock lock = lock_in(row.getColumn(0).getString());
  lock.rev = night.rev;
  return lock;
}

std::optional<StoredResult> History::bisect_of(const Night& night) {
  SQLite::Statement row(database_, "SELECT created, document FROM results WHERE id = ?");
  row.bind(1, night.bisect.value_or(0));
  if (!row.executeStep()) return std::nullopt;
  return StoredResult{*night.bisect, row.getColumn(0).getString(), row.getColumn(1).getString()};
}

std::filesystem::path History::bundle_of(const Night& night) const {
  return store_.folder() / "bundles" / ("night-" + night.id);
}

void History::amend(const Night& night) {
  writing(database_, [&] {
    return execute(
        database_,
        "UPDATE nights SET is_accepted = max(is_accepted, ?), bisect = coalesce(nullif(?, 0), bisect), "
        "bisect_note = ? WHERE id = ?",
        night.is_accepted ? 1 : 0, night.bisect.value_or(0), night.bisect_note, night.id);
  });
}

}  // namespace membisect
