#pragma once

#include "tests/support/sandbox.hpp"

namespace membisect {

/// Files from real GPUs, which are others' and are not kept in this repository.
inline fs::path public_files(const char* kind) {
  const char* folder = std::getenv("MEMBISECT_SHARED");
  return fs::path(folder != nullptr ? folder : SOURCE_DIR "/../shared") / kind;
}

constexpr const char* without_public_files =
    "the public files are not in ../shared, or where MEMBISECT_SHARED says";

}  // namespace membisect
