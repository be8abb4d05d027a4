#pragma once

#include "harness/store/matrix_export.hpp"
#include "harness/store/store.hpp"

namespace membisect {

/// The matrix's nights, in a store. Each change is a transaction of its own.
class MatrixStore {
 public:
  explicit MatrixStore(Store& store) : store_(store), database_(*store.database_) {}

  /// Adds what is new of those, all or nothing, and returns how many nights that was. A night is known by its
  /// id, so adding it again changes nothing, unless it has been bisected since.
  int add(const std::vector<CellRunRecord>& records);

  /// Oldest first.
  std::vector<CellRun> cell_runs_of(const CellKey& cell_key);

  /// With the night's `rev`.
  std::optional<ResolvedEnv> environment_of(const CellRun& cell_run);

  std::optional<StoredResult> bisect_of(const CellRun& cell_run);

  /// Where the bundle of that night's bisect is kept. It moves with the store.
  [[nodiscard]] std::filesystem::path bundle_of(const CellRun& cell_run) const;

  /// Stores the night's `is_accepted`, `bisect` and `bisect_note`, and takes back none that is stored.
  void amend(const CellRun& cell_run);

 private:
  bool insert(const CellRunRecord& record);

  Store& store_;
  SQLite::Database& database_;
};

}  // namespace membisect
