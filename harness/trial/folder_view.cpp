#include "harness/trial/folder_view.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/system/installation.hpp"
#include "harness/system/interrupt.hpp"
#include "model/errors.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

constexpr std::uintmax_t largest_copied_file = mib;
constexpr std::uintmax_t most_copied_bytes = 256 * mib;

Overlay overlay_in(const fs::path& scratch, const fs::path& folder) {
  Overlay overlay{folder, scratch / "changes", scratch / "work"};
  fs::create_directories(overlay.upper);
  fs::create_directories(overlay.work);
  return overlay;
}

/// An overlay shows an empty folder where another file system is mounted.
bool has_mount_inside(const fs::path& folder) {
  std::string prefix = " ";
  for (const char byte : (folder / "").string()) {
    prefix +=
        contains(" \t\n\\", std::string(1, byte)) ? fmt::format("\\{:03o}", byte) : std::string(1, byte);
  }
  return contains(read_file("/proc/self/mounts").value_or(""), prefix);
}

class Copier {
 public:
  Copier(fs::path folder, fs::path view, std::vector<fs::path> left_out)
      : folder_(std::move(folder)), view_(std::move(view)), left_out_(std::move(left_out)) {}

  void copy_folder(const fs::path& from, const fs::path& to) {
    throw_if_interrupted();
    fs::create_directories(to);
    for (const auto& entry : fs::directory_iterator(from, fs::directory_options::skip_permission_denied)) {
      if (std::ranges::count(left_out_, entry.path()) == 0) copy_entry(entry, to / entry.path().filename());
    }
  }

 private:
  void copy_entry(const fs::directory_entry& entry, const fs::path& to) {
    const fs::path& from = entry.path();
    std::error_code error;
    if (entry.is_symlink()) {
      const fs::path target = fs::weakly_canonical(from, error);
      if (!error)
        fs::create_symlink(is_within(target, folder_) ? view_ / target.lexically_relative(folder_) : target,
                           to);
    } else if (entry.is_directory() && !is_tooling(from)) {
      copy_folder(from, to);
    } else if (entry.is_regular_file() && is_worth_copying(entry) && fs::copy_file(from, to, error)) {
      copied_ += entry.file_size();
    } else {
      // A hard link keeps the program in the view even when it resolves the path.
      if (entry.is_regular_file()) fs::create_hard_link(from, to, error);
      if (!fs::exists(to)) fs::create_symlink(from, to);
    }
  }

  /// Python would follow a linked script back to the real folder for its imports.
  [[nodiscard]] bool is_worth_copying(const fs::directory_entry& file) const {
    return file.path().extension() == ".py" ||
           (file.file_size() <= largest_copied_file && copied_ < most_copied_bytes);
  }

  fs::path folder_;
  fs::path view_;
  std::vector<fs::path> left_out_;
  std::uintmax_t copied_ = 0;
};

}  // namespace

fs::path mirror_ancestors(const fs::path& folder, fs::path mirror) {
  fs::path real = folder.root_path();
  for (const fs::path& name : folder.relative_path()) {
    fs::create_directories(mirror);
    std::error_code unreadable;
    for (const auto& entry : fs::directory_iterator(real, unreadable)) {
      if (entry.path().filename() != name) fs::create_symlink(entry.path(), mirror / entry.path().filename());
    }
    real /= name;
    mirror /= name;
  }
  return mirror;
}

void redirect(std::string& text, const std::string& folder, const std::string& view) {
  for (std::size_t at = text.find(folder); at != std::string::npos; at = text.find(folder, at)) {
    const std::size_t end = at + folder.size();
    const bool is_whole = (at == 0 || contains("=: ", text.substr(at - 1, 1))) &&
                          (end == text.size() || contains("/: ", text.substr(end, 1)));
    if (is_whole) text.replace(at, folder.size(), view);
    at += is_whole ? view.size() : 1;
  }
}

bool is_tooling(const fs::path& folder) {
  std::error_code unreadable;
  return folder.filename() == ".git" || fs::exists(folder / "pyvenv.cfg", unreadable) ||
         fs::exists(folder / "conda-meta", unreadable);
}

ViewKind best_view_of(const fs::path& folder, const fs::path& scratch) {
  if (environment_variable("MEMBISECT_NO_OVERLAY") == "1" || has_mount_inside(folder)) return ViewKind::copy;
  return run_captured({.overlay = overlay_in(scratch, folder)}, 60).status.succeeded() ? ViewKind::overlay
                                                                                       : ViewKind::copy;
}

void enter_view(Command& command, ViewKind kind, const fs::path& folder, const fs::path& scratch,
                const std::vector<fs::path>& left_out) {
  command.folder = folder;
  if (kind == ViewKind::overlay) command.overlay = overlay_in(scratch, folder);
  if (kind == ViewKind::copy) {
    command.folder = mirror_ancestors(folder, scratch / "view");
    Copier(folder, command.folder, left_out).copy_folder(folder, command.folder);
    for (std::string& argument : command.arguments) redirect(argument, folder, command.folder);
    if (command.environment.contains("PYTHONPATH"))
      redirect(command.environment["PYTHONPATH"], folder, command.folder);
    command.environment["MEMBISECT_LINKED_FOLDER"] = folder;
  }
  command.environment["PWD"] = command.environment["MEMBISECT_VIEW"] = command.folder;
}

}  // namespace membisect
