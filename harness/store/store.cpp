#include "harness/store/store.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <random>

#include "harness/analysis/series/series_format.hpp"
#include "harness/store/sql.hpp"
#include "harness/util/files.hpp"
#include "model/errors.hpp"

namespace membisect {
namespace {

constexpr const char* database_name = "results.db";
constexpr int busy_milliseconds = 60'000;

/// Each takes a database from the version that is its place here to the next.
constexpr std::array<const char*, store_format_version> migrations{R"(
CREATE TABLE trials (
  id INTEGER PRIMARY KEY,
  question TEXT NOT NULL,
  created TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
  ending TEXT NOT NULL,
  problem TEXT NOT NULL,
  log TEXT NOT NULL,
  log_tail TEXT NOT NULL,
  seconds REAL NOT NULL,
  series TEXT NOT NULL
);
CREATE INDEX trials_by_question ON trials (question);
CREATE TABLE trial_factors (
  trial INTEGER NOT NULL REFERENCES trials, factor TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (trial, factor)
) WITHOUT ROWID;
CREATE TABLE trial_inputs (
  trial INTEGER NOT NULL REFERENCES trials, path TEXT NOT NULL, stamp TEXT NOT NULL, PRIMARY KEY (trial, path)
) WITHOUT ROWID;
CREATE TABLE results (
  id INTEGER PRIMARY KEY,
  created TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ')),
  document TEXT NOT NULL
);
)",
                                                                   R"(
CREATE TABLE environments (digest TEXT PRIMARY KEY, lock TEXT NOT NULL);
CREATE TABLE nights (
  id TEXT NOT NULL UNIQUE,
  workload TEXT NOT NULL,
  env TEXT NOT NULL,
  is_virtual INTEGER NOT NULL,
  time TEXT NOT NULL,
  verdict TEXT NOT NULL,
  reason TEXT NOT NULL,
  steps INTEGER,
  seconds REAL NOT NULL,
  figures TEXT NOT NULL,
  environment TEXT REFERENCES environments,
  rev TEXT NOT NULL,
  setup TEXT NOT NULL,
  runner TEXT NOT NULL,
  host TEXT NOT NULL,
  platform TEXT NOT NULL,
  log_tail TEXT NOT NULL,
  is_accepted INTEGER NOT NULL DEFAULT 0,
  bisect INTEGER REFERENCES results,
  bisect_note TEXT NOT NULL,
  PRIMARY KEY (workload, env, is_virtual, time, id)
) WITHOUT ROWID;
)"};

int version_of(SQLite::Database& database) { return database.execAndGet("PRAGMA user_version").getInt(); }

void insert_pairs(SQLite::Database& database, const char* sql, std::int64_t trial, const StringMap& pairs) {
  SQLite::Statement insert(database, sql);
  for (const auto& [name, value] : pairs) {
    SQLite::bind(insert, trial, name, value);
    insert.exec();
    insert.reset();
  }
}

Ending ending_named(const std::string& name) {
  for (auto ending = Ending::exit; ending <= Ending::oom;
       ending = static_cast<Ending>(static_cast<int>(ending) + 1)) {
    if (name_of(ending) == name) return ending;
  }
  return Ending::crash;
}

}  // namespace

Store::Store(const fs::path& folder) : folder_(fs::weakly_canonical(fs::absolute(folder))) {
  std::error_code error;
  // Only a folder that membisect made is hidden from git.
  if (fs::create_directories(folder_, error)) write_file(folder_ / ".gitignore", "*\n");
  if (error)
    throw UsageError(fmt::format("cannot create {} ({}); choose another folder with --state",
                                 folder_.string(), error.message()));
  const fs::path file = folder_ / database_name;
  int version = 0;
  bool is_foreign = false;
  try {
    database_ = std::make_unique<SQLite::Database>(
        file.string(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE, busy_milliseconds);
    version = version_of(*database_);
    is_foreign =
        database_->execAndGet("SELECT count(*) > 0 AND total(name = 'trial_factors') = 0 FROM sqlite_master")
            .getInt() != 0;
  } catch (const SQLite::Exception& problem) {
    throw UsageError(fmt::format("cannot open {} ({}); move it away, or choose another folder with --state",
                                 file.string(), problem.what()));
  }
  if (version > store_format_version) {
    throw UsageError(fmt::format(
        "{} was written by a newer membisect (format {}); upgrade, or choose another folder with --state",
        file.string(), version));
  }
  if (is_foreign) {
    throw UsageError(
        fmt::format("{} is another program's database; move it away, or choose another folder with --state",
                    file.string()));
  }
  if (version == store_format_version) return;
  writing(*database_, [&] {
    // Asked again, since another process may have been first.
    for (int at = version_of(*database_); at < store_format_version; ++at)
      database_->exec(
          fmt::format("{} PRAGMA user_version = {};", migrations.at(static_cast<std::size_t>(at)), at + 1));
    return 0;
  });
}

Store::~Store() = default;

bool Store::exists_in(const fs::path& folder) { return fs::exists(folder / database_name); }

fs::path Store::new_log() const {
  fs::create_directories(folder_ / "logs");
  return folder_ / "logs" /
         fmt::format("{:%Y%m%d-%H%M%S}-{:08x}.log", fmt::gmtime(std::time(nullptr)), std::random_device()());
}

std::int64_t Store::add_trial(const std::string& key, const ResolvedEnv& environment,
                              const TrialRecord& record) {
  return writing(*database_, [&] {
    const Trial& trial = record.trial;
    SQLite::Statement insert(*database_,
                             "INSERT INTO trials (question, ending, problem, log, log_tail, seconds, series) "
                             "VALUES (?, ?, ?, ?, ?, ?, ?)");
    SQLite::bind(insert, key, std::string(name_of(trial.ending)), trial.problem,
                 trial.log.lexically_relative(folder_).string(), trial.log_tail, trial.seconds,
                 record.series_text);
    insert.exec();
    const std::int64_t id = database_->getLastInsertRowid();
    insert_pairs(*database_, "INSERT INTO trial_factors VALUES (?, ?, ?)", id, point_of(environment));
    insert_pairs(*database_, "INSERT INTO trial_inputs VALUES (?, ?, ?)", id, record.input_stamps);
    return id;
  });
}

std::optional<TrialRecord> Store::find_trial(const std::string& key,
                                             const std::function<bool(const StringMap&)>& accept) {
  SQLite::Statement trials(*database_,
                           "SELECT id, ending, problem, log_tail, log, seconds, series FROM trials WHERE "
                           "question = ? ORDER BY id DESC");
  trials.bind(1, key);
  while (trials.executeStep()) {
    TrialRecord record;
    SQLite::Statement inputs(*database_, "SELECT path, stamp FROM trial_inputs WHERE trial = ?");
    inputs.bind(1, trials.getColumn(0).getInt64());
    while (inputs.executeStep())
      record.input_stamps[inputs.getColumn(0).getString()] = inputs.getColumn(1).getString();
    if (!accept(record.input_stamps)) continue;
    record.series_text = trials.getColumn(6).getString();
    record.trial = {trials.getColumn(0).getInt64(),
                    ending_named(trials.getColumn(1).getString()),
                    trials.getColumn(2).getString(),
                    trials.getColumn(3).getString(),
                    folder_ / trials.getColumn(4).getString(),
                    trials.getColumn(5).getDouble(),
                    parse_series(record.series_text)};
    return record;
  }
  return std::nullopt;
}

StoredResult Store::add_result(const std::string& document) {
  return writing(*database_, [&] {
    SQLite::Statement insert(*database_, "INSERT INTO results (document) VALUES (?) RETURNING id, created");
    insert.bind(1, document);
    insert.executeStep();
    return StoredResult{insert.getColumn(0).getInt64(), insert.getColumn(1).getString(), document};
  });
}

void Store::amend_result(std::int64_t id, const std::string& document) {
  writing(*database_,
          [&] { return execute(*database_, "UPDATE results SET document = ? WHERE id = ?", document, id); });
}

int Store::prune(int days) {
  // The rows stay, because results name them by number.
  const std::vector<fs::path> logs = writing(*database_, [&] {
    SQLite::Statement emptied(
        *database_,
        "UPDATE trials SET question = '', series = '' WHERE question != '' AND created <= "
        "strftime('%Y-%m-%dT%H:%M:%SZ', 'now', ?) RETURNING log");
    emptied.bind(1, fmt::format("-{} days", days));
    std::vector<fs::path> paths;
    while (emptied.executeStep()) paths.push_back(folder_ / emptied.getColumn(0).getString());
    for (const char* table : {"trial_inputs", "trial_factors"})
      database_->exec(
          fmt::format("DELETE FROM {} WHERE trial IN (SELECT id FROM trials WHERE question = '')", table));
    return paths;
  });
  std::error_code gone;
  for (const fs::path& log : logs) {
    if (is_within(log, folder_ / "logs")) fs::remove(log, gone);
  }
  // Where there is no room for that, later trials reuse the pages.
  if (!logs.empty()) database_->tryExec("VACUUM");
  return static_cast<int>(logs.size());
}

std::vector<StoredResult> Store::results() {
  std::vector<StoredResult> found;
  SQLite::Statement rows(*database_, "SELECT id, created, document FROM results ORDER BY id");
  while (rows.executeStep()) {
    found.push_back(
        {rows.getColumn(0).getInt64(), rows.getColumn(1).getString(), rows.getColumn(2).getString()});
  }
  return found;
}

}  // namespace membisect
