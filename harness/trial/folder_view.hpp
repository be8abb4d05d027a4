#pragma once

#include <vector>

#include "harness/system/process.hpp"

namespace membisect {

enum class ViewKind : std::uint8_t {
  overlay,   // the kernel shows the folder at its own path and keeps the changes apart
  copy,      // small files are copied; large ones are linked, and the probe copies them before a write
  in_place,  // the real folder
};

/// A repository or an environment: large, and not something that a workload writes to.
bool is_tooling(const fs::path& folder);

/// Points an argument such as --out=/work/project/runs at the view.
void redirect(std::string& text, const std::string& folder, const std::string& view);

/// Rebuilds the folder's ancestors from links, so that paths such as ../data still lead somewhere. Returns
/// the folder's own place in `mirror`, which is not made.
fs::path mirror_ancestors(const fs::path& folder, fs::path mirror);

/// An overlay where the system allows one and it would show the whole folder, else a copy.
ViewKind best_view_of(const fs::path& folder, const fs::path& scratch);

/// Makes `command` run in a view of `folder` that goes away with `scratch`. `left_out` is not copied.
void enter_view(Command& command, ViewKind kind, const fs::path& folder, const fs::path& scratch,
                const std::vector<fs::path>& left_out);

}  // namespace membisect
