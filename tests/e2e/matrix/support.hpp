#pragma once

#include "tests/support/rig.hpp"

namespace membisect {

/// A sandbox whose working folder can be a git repository, and can have a matrix.
class Project : public Rig {
 protected:
  Project() {
    for (const std::string role : {"AUTHOR", "COMMITTER"}) {
      variables["GIT_" + role + "_NAME"] = "Tester";
      variables["GIT_" + role + "_EMAIL"] = "tester@example.org";
    }
    variables["GIT_CONFIG_GLOBAL"] = "/dev/null";
  }

  std::string git(Words words) {
    words.insert(words.begin(), {"git", "-C", folder});
    const std::string output = output_of(words);
    return output.substr(0, output.find('\n'));
  }

  /// Commits all that is not ignored, and returns the hash.
  std::string commit(const std::string& subject) {
    if (!fs::exists(folder / ".git")) git({"init", "--quiet", "--initial-branch=main"});
    git({"add", "--all"});
    git({"commit", "--quiet", "--allow-empty", "--message", subject});
    return git({"rev-parse", "HEAD"});
  }

  /// Makes job.py the only workload, with those lines in [matrix].
  void use_matrix(const std::string& lines) const {
    write("membisect.toml", "[workload.job]\ncommand = ['python', 'job.py']\n[matrix]\n" + lines + "\n");
  }

  /// The cells of one run.
  Json cell_run(int exit_code, Words options = {}) {
    options.insert(options.begin(), "matrix");
    return answer(options, exit_code)["cells"];
  }

  static Words statuses_in(const Json& cells) {
    Words statuses;
    for (const Json& cell : cells) statuses.push_back(cell["status"]);
    return statuses;
  }

  [[nodiscard]] std::string text_of(const fs::path& file) const {
    return read_file_if_exists(folder / file).value_or("");
  }
};

}  // namespace membisect
