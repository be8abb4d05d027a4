#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "harness/execution/virtual_gpu/elf_writer.hpp"

namespace membisect::virtual_gpu {

/// By file name, the stubs that complete the device library for the compiled modules in `site_packages`.
std::map<std::string, StubLibrary> plan_stubs(const std::filesystem::path& site_packages, int cuda_major);

}  // namespace membisect::virtual_gpu
