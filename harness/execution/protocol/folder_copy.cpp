#include "harness/execution/protocol/folder_copy.hpp"

#include <algorithm>

#include "harness/util/interrupt.hpp"
#include "model/text.hpp"
#include "model/units.hpp"

namespace membisect {
namespace {

constexpr std::uintmax_t largest_copied_file = mib;
constexpr std::uintmax_t most_copied_bytes = 256 * mib;

class Copier {
 public:
  Copier(fs::path folder, fs::path copy, std::vector<fs::path> left_out)
      : folder_(std::move(folder)), copy_(std::move(copy)), left_out_(std::move(left_out)) {}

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
        fs::create_symlink(is_within(target, folder_) ? copy_ / target.lexically_relative(folder_) : target,
                           to);
    } else if (entry.is_directory() && !is_tooling(from)) {
      copy_folder(from, to);
    } else if (entry.is_regular_file() && is_worth_copying(entry) && fs::copy_file(from, to, error)) {
      copied_ += entry.file_size();
    } else {
      // A hard link keeps the program in the copy even when it resolves the path.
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
  fs::path copy_;
  std::vector<fs::path> left_out_;
  std::uintmax_t copied_ = 0;
};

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

}  // namespace

void redirect(std::string& text, const std::string& folder, const std::string& copy) {
  for (std::size_t at = text.find(folder); at != std::string::npos; at = text.find(folder, at)) {
    const std::size_t end = at + folder.size();
    const bool is_whole = (at == 0 || contains("=: ", text.substr(at - 1, 1))) &&
                          (end == text.size() || contains("/: ", text.substr(end, 1)));
    if (is_whole) text.replace(at, folder.size(), copy);
    at += is_whole ? copy.size() : 1;
  }
}

bool is_tooling(const fs::path& folder) {
  std::error_code unreadable;
  return folder.filename() == ".git" || fs::exists(folder / "pyvenv.cfg", unreadable) ||
         fs::exists(folder / "conda-meta", unreadable);
}

fs::path copy_folder(const fs::path& folder, const fs::path& home, const std::vector<fs::path>& left_out) {
  fs::path copy = mirror_ancestors(folder, home);
  Copier(folder, copy, left_out).copy_folder(folder, copy);
  return copy;
}

}  // namespace membisect
