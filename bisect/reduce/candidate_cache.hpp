#pragma once

#include "bisect/reduce/interestingness.hpp"
#include "harness/util/files.hpp"

namespace membisect {

/// What came of each candidate, kept in a file so that an interrupted reduction soon gets back to where it
/// was.
class CandidateCache {
 public:
  using Answer = std::optional<Measurement>;

  /// A file that is damaged or from another version is started anew, since all in it can be measured again.
  explicit CandidateCache(fs::path file);

  [[nodiscard]] const Answer* find(const std::string& key) const;
  void add(const std::string& key, const Answer& answer);

 private:
  fs::path file_;
  std::map<std::string, Answer> answers_;
};

}  // namespace membisect
