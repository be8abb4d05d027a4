#pragma once

#include "harness/util/files.hpp"

namespace membisect {

/// Gives a new environment the bytecode that trials have left in the ones beside it, for the files that they
/// share. Compiling torch again takes longer than installing it. `site_packages` is relative to `venv`.
void borrow_bytecode(const fs::path& venv, const fs::path& site_packages);

}  // namespace membisect
