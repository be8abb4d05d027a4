#include "harness/system/scratch.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>

#include "model/errors.hpp"

namespace membisect {
namespace {

constexpr const char* name_prefix = "scratch-";

void remove_abandoned(const fs::path& parent) {
  for (const auto& entry : fs::directory_iterator(parent)) {
    if (!entry.path().filename().string().starts_with(name_prefix)) continue;
    try {
      if (FileLock(entry.path() / "in-use").try_lock()) remove_tree(entry.path());
    } catch (const Failure&) {
      continue;  // its owner has just removed it, or is another user
    }
  }
}

}  // namespace

Scratch::Scratch(const fs::path& parent) {
  fs::create_directories(parent);
  // So that nobody takes the new folder for abandoned before it is locked.
  FileLock sweeping(parent / "sweep.lock");
  sweeping.lock();
  remove_abandoned(parent);
  std::string name = (parent / name_prefix).string() + "XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw Failure(fmt::format("cannot create a folder in {}: {}", parent.string(), std::strerror(errno)));
  }
  path_ = name;
  in_use_.emplace(lock_file()).lock();
}

Scratch::~Scratch() { remove_tree(path_); }

fs::path scratch_parent(const fs::path& cache, const fs::path& working_folder) {
  if (!is_within(cache, working_folder)) return cache / "scratch";
  for (const fs::path& temporary : {fs::temp_directory_path(), fs::path("/var/tmp")}) {
    if (!is_within(temporary, working_folder)) return temporary / fmt::format("membisect-{}", geteuid());
  }
  throw UsageError(fmt::format(
      "trials cannot have a throwaway view of all of {}; start membisect in the project's own folder",
      working_folder.string()));
}

}  // namespace membisect
