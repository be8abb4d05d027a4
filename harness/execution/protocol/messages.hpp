#pragma once

#include "harness/util/files.hpp"
#include "model/results.hpp"

namespace membisect {

// A worker's output. Each message is framed, since login scripts, Slurm and the engines write there too.

/// Sends messages to stdout.
class MessageWriter : public Progress {
 public:
  void activity(const std::string& text) override;
  void note(const std::string& text) override;
  static void answer(const std::string& bytes);
};

/// Follows a file of messages while it grows.
class MessageReader {
 public:
  explicit MessageReader(fs::path file) : file_(std::move(file)) {}

  /// Passes on the progress that has come since the last call.
  void relay(Progress& progress);

  [[nodiscard]] const std::optional<std::string>& answer() const { return answer_; }

  /// The last lines that were no message.
  [[nodiscard]] std::string noise() const;

 private:
  fs::path file_;
  std::uintmax_t bytes_read_ = 0;
  std::string unread_;
  std::string noise_;
  std::optional<std::string> answer_;
};

}  // namespace membisect
