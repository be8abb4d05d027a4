#pragma once

#include "harness/store/night_format.hpp"
#include "harness/store/store.hpp"

namespace membisect {

/// The matrix's nights, in a store. Each change is a transaction of its own.
class History {
 public:
  explicit History(Store& store) : store_(store), database_(*store.database_) {}

  /// Adds what is new of those, all or nothing, and returns how many nights that was. A night is known by its
  /// id, so adding it again changes nothing, unless it has been bisected since.
  int add(const std::vector<NightRecord>& records);

  /// Oldest first.
  std::vector<Night> nights_of(const Track& track);

  /// With the night's `rev`.
  std::optional<Lock> lock_of(const Night& night);

  std::optional<StoredResult> bisect_of(const Night& night);

  /// Where the bundle of that night's bisect is kept. It moves with the store.
  [[nodiscard]] std::filesystem::path bundle_of(const Night& night) const;

  /// Stores the night's `is_accepted`, `bisect` and `bisect_note`, and takes back none that is stored.
  void amend(const Night& night);

 private:
  bool insert(const NightRecord& record);

  Store& store_;
  SQLite::Database& database_;
};

}  // namespace membisect
