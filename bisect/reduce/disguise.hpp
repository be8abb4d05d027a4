#pragma once

#include "bisect/reduce/syntax/runtime_trace.hpp"
#include "harness/analysis/secrets/secrets.hpp"
#include "model/environment.hpp"

namespace membisect {

/// Keeps secrets, and the values that the program got at run time, out of the reproducer.
///
/// A constant that may not be shown has a `stand_in`. Putting that in its place is an edit like any other,
/// which a run must confirm. Where it has not been made, the reproducer reads the value from a variable.
class Disguise {
 public:
  /// `shown` are texts that the bundle has anyway, such as the values that an ENV sets.
  Disguise(const Secrets& secrets, const std::vector<std::string>& shown);

  /// Marks the secrets among the constants of the user's program. Its other constants may be shown.
  void mark_source(python::Node& code);

  /// Marks the values in the recipes that are not the source's. False if there is none.
  bool mark_values(python::RuntimeTrace& seen) const;

  /// Has the marked constants read from variables, and returns those with their values.
  EnvVars read_from_variables(python::Node& code) const;

 private:
  bool mark_value(python::Node& node, const python::RuntimeTrace& seen,
                  const std::set<std::string>& sizes) const;
  [[nodiscard]] bool is_shown(const std::string& text) const;

  const Secrets& secrets_;
  std::string shown_;            // texts, each after a NUL
  std::set<std::string> words_;  // the source's names and numbers
};

/// With the stand-ins in the place of all marked constants.
python::RuntimeTrace with_stand_ins(python::RuntimeTrace seen);

/// The names of the variables that the code reads and does not set.
std::set<std::string> variables_read_by(const python::Node& code);

}  // namespace membisect
