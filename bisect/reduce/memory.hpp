#pragma once

#include "bisect/reduce/symptom.hpp"
#include "harness/system/files.hpp"

namespace membisect {

/// What came of each candidate, kept in a file so that an interrupted reduction soon gets back to where it
/// was.
class CandidateMemory {
 public:
  using Answer = std::optional<Sighting>;

  /// A file that is damaged or from another version is started anew, since all in it can be measured again.
  explicit CandidateMemory(fs::path file);

  [[nodiscard]] const Answer* find(const std::string& key) const;
  void add(const std::string& key, const Answer& answer);

 private:
  fs::path file_;
  std::map<std::string, Answer> answers_;
};

}  // namespace membisect
