#include "harness/util/scratch.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>

#include "harness/util/ownership.hpp"
#include "model/errors.hpp"

namespace membisect {
namespace {

constexpr std::string_view name_prefix = "scratch-";
constexpr const char* in_use_file = "in-use";

std::string proof_for(const fs::path& folder) { return "membisect " + folder.filename().string() + "\n"; }

bool is_own_scratch(const fs::path& folder) {
  const std::string name = folder.filename();
  if (!name.starts_with(name_prefix) || !is_real_folder(folder) || !is_real_file(folder / in_use_file))
    return false;
  const auto proof = try_read_file(folder / in_use_file);
  // Earlier releases left that file empty, had six random letters, and kept a lock in the parent.
  return proof == proof_for(folder) || (proof == std::string() && name.size() == name_prefix.size() + 6 &&
                                        is_real_file(folder.parent_path() / "sweep.lock"));
}

void remove_abandoned(const fs::path& parent) {
  for (const fs::path& folder : children_of(parent)) {
    if (!is_own_scratch(folder)) continue;
    try {
      if (FileLock(folder / in_use_file).try_lock()) remove_own_folder(folder, in_use_file);
    } catch (const Failure&) {
      continue;  // its owner has just removed it, or is another user
    }
  }
}

}  // namespace

Scratch::Scratch(const fs::path& parent) {
  fs::create_directories(parent);
  remove_abandoned(parent);
  std::string name = (parent / name_prefix).string() + "mXXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw Failure(fmt::format("cannot create a folder in {}: {}", parent.string(), std::strerror(errno)));
  }
  path_ = name;
  in_use_.emplace(lock_file()).lock();
  // Only now, so that nobody takes the new folder for abandoned before it is locked.
  try {
    append_to_file(lock_file(), proof_for(path_));
  } catch (const Failure&) {
    remove_tree(path_);
    throw;
  }
}

Scratch::~Scratch() { remove_own_folder(path_, in_use_file); }

fs::path scratch_parent(const fs::path& cache, const fs::path& working_folder) {
  if (!is_within(cache, working_folder)) return cache / "scratch";
  for (const fs::path& temporary : {fs::temp_directory_path(), fs::path("/var/tmp")}) {
    if (!is_within(temporary, working_folder)) return temporary / fmt::format("membisect-{}", geteuid());
  }
  throw UsageError(
      fmt::format("trials have no scratch folder outside {}; start membisect in the project's own folder",
                  working_folder.string()));
}

}  // namespace membisect
