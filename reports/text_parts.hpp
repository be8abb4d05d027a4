#pragma once

#include "reports/json_parts.hpp"

namespace membisect {

// What the texts share. Only reports/ includes this.

class Rows {
 public:
  /// Nothing for an empty text; further lines go under the first.
  void add(std::string_view label, std::string_view text);

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
};

enum class Detail : std::uint8_t { brief, with_plot, with_plot_and_remedy };

void add_finding(Rows& rows, const Json& finding, Detail detail);

/// From a document's `log` and `log_tail`.
void add_log(Rows& rows, const Json& document);

}  // namespace membisect
