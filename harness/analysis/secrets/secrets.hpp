#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace membisect {

/// The values that a bundle must not hold. They are taken out by value, so their names no longer matter.
class Secrets {
 public:
  void add(std::string_view value);

  /// The value if its name says so, and any secret inside it.
  void add_variable(std::string_view name, std::string_view value);

  /// Those of a file of settings, such as JSON, YAML or .env.
  void add_settings(const std::string& text);

  /// With REMOVED in the place of each secret, also of one that is cut short, or is one by its form alone.
  [[nodiscard]] std::string removed_from(const std::string& text) const;

  /// The same, with stand-ins.
  [[nodiscard]] std::string disguised(const std::string& text) const;

  /// A made-up text with the same length, kinds of characters and vendor's prefix. Equal values get equal
  /// ones, and others get others.
  [[nodiscard]] std::string stand_in_for(const std::string& value) const;

 private:
  [[nodiscard]] std::vector<bool> marks_in(std::string_view text) const;
  [[nodiscard]] std::string replaced(const std::string& text,
                                     const std::function<std::string(const std::string&)>& with) const;

  std::set<std::string> values_;
  std::set<std::string, std::less<>> pieces_;  // all of one length
  mutable std::map<std::string, std::string> stand_ins_;
  mutable std::set<std::string> made_up_;
};

}  // namespace membisect
