#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/trial.hpp"

namespace SQLite {
class Database;
}

namespace membisect {

constexpr int store_format_version = 2;

/// A trial with what is needed to tell whether it still answers its question.
struct TrialRecord {
  Trial trial;
  std::string series_text;
  StringMap input_stamps;  // by path
};

struct StoredResult {
  std::int64_t id = 0;
  std::string created;   // UTC
  std::string document;  // the JSON, without its id
};

/// The results database. Each addition is a transaction of its own, and several processes may share one
/// store.
class Store {
 public:
  /// Creates the folder and the database where there is none, and brings an older one up to date. One from a
  /// newer membisect is refused untouched.
  explicit Store(const std::filesystem::path& folder);
  ~Store();

  static bool exists_in(const std::filesystem::path& folder);

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

  /// A path for the next trial's output.
  [[nodiscard]] std::filesystem::path new_log() const;

  std::int64_t add_trial(const std::string& key, const ResolvedEnv& environment, const TrialRecord& record);

  /// The newest trial of that question whose inputs `accept` agrees to.
  std::optional<TrialRecord> find_trial(const std::string& key,
                                        const std::function<bool(const StringMap&)>& accept);

  StoredResult add_result(const std::string& document);

  /// Replaces a result's document, as when its bundle has been written.
  void amend_result(std::int64_t id, const std::string& document);

  std::vector<StoredResult> results();

  /// Drops the series and logs of trials that are older than that, and returns their number. Results and
  /// nights stay.
  int prune(int days);

 private:
  friend class MatrixStore;

  std::filesystem::path folder_;
  std::unique_ptr<SQLite::Database> database_;
};

}  // namespace membisect
