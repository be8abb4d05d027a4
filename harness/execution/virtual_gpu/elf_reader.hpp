#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace membisect::virtual_gpu {

struct Import {
  std::string name;
  std::string library;  // with the version: known only for a versioned symbol
  std::string version;
  bool is_data = false;
};

/// What a shared library asks of the dynamic loader.
struct Linkage {
  std::vector<std::string> needed;
  std::vector<Import> imports;
};

/// Empty for a file that is not a 64-bit ELF library, or is damaged.
Linkage read_linkage(const std::filesystem::path& library);

std::set<std::string> read_exports(const std::filesystem::path& library);

}  // namespace membisect::virtual_gpu
