#pragma once

#include <string>
#include <vector>

namespace membisect {

struct PastedLine {
  std::string text;   // without indentation, quoting, markup and a logger's prefix; never empty
  std::string place;  // FILE:LINE
  std::size_t indent = 0;
  bool follows_gap = false;
};

/// The lines between two of Markdown's fences.
using Passage = std::vector<PastedLine>;

std::vector<Passage> passages_in(std::string_view text, const std::string& file);

/// Offers each line in turn, and removes those that are taken.
void take_lines(Passage& passage, const auto& take) {
  Passage left;
  for (PastedLine& line : passage) {
    if (!take(line)) left.push_back(std::move(line));
  }
  passage = std::move(left);
}

/// Whether it has only letters, digits and those signs.
bool is_spelt_with(std::string_view text, std::string_view signs);

bool begins_with_digit(std::string_view text);
bool is_package_name(std::string_view text);

/// The first word that is a version with a dot in it, or nothing.
std::string_view first_release_in(std::string_view text);

}  // namespace membisect
