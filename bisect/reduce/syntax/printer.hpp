#pragma once

#include <set>

#include "bisect/reduce/syntax/tree.hpp"

namespace membisect::python {

/// A program as text, and where its marked nodes have come to lie. Lines count from 1.
struct Listing {
  std::string text;
  int lines = 0;
  int step_line = 0;
  std::set<int> site_lines;
};

/// One statement a line, with no blank ones.
Listing listing_of(const Node& program);

std::string text_of(const Node& expression);

}  // namespace membisect::python
