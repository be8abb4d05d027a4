#pragma once

#include "model/matrix.hpp"

namespace membisect {

constexpr int nights_format_version = 1;

/// A night with all that another store needs of it.
struct CellRunRecord {
  CellKey cell_key;
  CellRun cell_run;
  std::optional<ResolvedEnv> environment;
  std::string bisect_document;
  std::string bundle;  // its name in bundles/, beside the file
};

/// The file in which one run hands its nights to another.
std::string nights_file_of(const std::vector<CellRunRecord>& records);

/// Throws UsageError, naming `file`, for anything but a whole file of a known version.
std::vector<CellRunRecord> records_in(const std::string& text, const std::string& file);

/// A bisect's document, with its bundle at another place or at none.
std::string with_bundle_moved(const std::string& document, const std::string& folder);

// The forms that the database holds.

/// Only what means the same on another machine and another day; without `rev`.
std::string text_of_resolved(const ResolvedEnv& environment);
ResolvedEnv environment_in(const std::string& text);

/// Not JSON, whose parsing took half of a report's time.
std::string text_of_figures(const std::vector<Figure>& figures);
std::vector<Figure> figures_in(const std::string& text);

Verdict verdict_named(const std::string& name);

}  // namespace membisect
