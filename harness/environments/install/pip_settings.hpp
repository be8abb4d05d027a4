#pragma once

#include <string>
#include <vector>

namespace membisect {

/// Where packages come from.
struct Indexes {
  std::string main;
  std::vector<std::string> extra;
  std::vector<std::string> find_links;

  bool operator==(const Indexes&) const = default;
};

/// Applies lines such as `--index-url URL`, as in a requirements file, and ignores all others.
void apply_index_options(Indexes& indexes, const std::vector<std::string>& lines);

/// Applies the [global] and [install] sections of a pip.conf.
void apply_pip_conf(Indexes& indexes, std::string_view text);

/// What pip's configuration files and variables say, which uv does not read.
Indexes pip_indexes();

}  // namespace membisect
