#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace membisect {

struct SourceLine {
  std::string path;
  std::int64_t line = 0;

  bool operator==(const SourceLine&) const = default;
};

/// Where a patch takes a program's loops. A loop is known by its file and line, and commits move both.
class DiffLineMap {
 public:
  /// `patch` is git's, without context or prefixes.
  explicit DiffLineMap(std::string_view patch);

  /// Nothing when the loop is gone, or cannot be told from others that changed with it.
  [[nodiscard]] std::optional<SourceLine> follow(const SourceLine& loop) const;

 private:
  struct Hunk {
    std::int64_t first = 0;  // of the old lines that it replaces, or that it goes before
    std::int64_t removed = 0;
    std::int64_t added = 0;
  };
  struct Statement {
    SourceLine place;
    std::string text;
    std::size_t hunk = 0;  // counted over all files
  };
  struct File {
    std::string new_path;
    std::vector<Hunk> hunks;
  };

  [[nodiscard]] std::optional<SourceLine> rewritten(const SourceLine& loop) const;

  std::map<std::string, File> files_;  // by old path
  std::vector<Statement> removed_;     // only loops
  std::vector<Statement> added_;
};

}  // namespace membisect
