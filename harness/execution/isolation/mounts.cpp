#include "harness/execution/isolation/mounts.hpp"

#include <fcntl.h>
#include <mntent.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <fstream>
#include <map>
#include <set>
#include <system_error>

#include "harness/execution/isolation/namespaces.hpp"
#include "harness/injected/probe/files/view.hpp"

namespace membisect {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr const char* shared_memory = "/dev/shm";

// Each overlay adds to every trial's start. The probe takes the writes elsewhere.
constexpr std::size_t most_overlays = 32;

bool lies_in(const std::string& path, const std::string& folder) {
  return path.starts_with(folder) &&
         (path.size() == folder.size() || path[folder.size()] == '/' || folder == "/");
}

bool lies_in_any(const fs::path& path, const Paths& folders) {
  return std::ranges::any_of(folders, [&](const fs::path& folder) { return lies_in(path, folder); });
}

bool is_kernels(const fs::path& path) {
  return lies_in_any(path, kernel_folders) && !lies_in(path, shared_memory);
}

struct Mount {
  std::string type;
  unsigned long flags = 0;

  /// Another kind may be a server that does not answer.
  [[nodiscard]] bool is_local() const {
    static const std::set<std::string> kinds{"btrfs",   "ext2",  "ext3", "ext4", "f2fs",
                                             "overlay", "tmpfs", "xfs",  "zfs"};
    return kinds.contains(type);
  }
};

using Mounts = std::map<std::string, Mount>;  // by place; of several there, the one on top

Mounts read_mounts() {
  Mounts mounts;
  FILE* table = setmntent("/proc/self/mounts", "r");
  while (const mntent* entry = table == nullptr ? nullptr : getmntent(table)) {
    Mount& mount = mounts[entry->mnt_dir] = {entry->mnt_type};
    for (const auto& [name, flag] :
         {std::pair("ro", MS_RDONLY), {"nosuid", MS_NOSUID}, {"nodev", MS_NODEV}, {"noexec", MS_NOEXEC}})
      mount.flags |= hasmntopt(entry, name) != nullptr ? flag : 0;
  }
  if (table != nullptr) endmntent(table);
  return mounts;
}

/// A path that stays valid when its file is covered, and has no comma or colon to be read as a separator.
class Handle {
 public:
  explicit Handle(const fs::path& path) : number_(open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { close(number_); }

  [[nodiscard]] std::string path() const { return "/proc/self/fd/" + std::to_string(number_); }

 private:
  int number_;
};

bool mount_again(const std::string& source, const fs::path& place) {
  return mount(source.c_str(), place.c_str(), nullptr, MS_BIND | MS_REC, nullptr) == 0;
}

bool make_read_only(const Mounts& mounts, const Paths& real) {
  bool is_all = !mounts.empty();
  for (const auto& [place, known] : mounts) {
    if (is_kernels(place) || lies_in_any(place, real) || (known.flags & MS_RDONLY) != 0) continue;
    // What an automounter brings later is writable. The flags must be named again, or a user may not remount.
    const bool has_worked =
        known.type != "autofs" &&
        (mount(nullptr, place.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | known.flags, nullptr) ==
             0 ||
         errno == EACCES || errno == ENOENT || errno == EINVAL);  // it cannot be reached, or is covered
    is_all = is_all && has_worked;
  }
  return is_all;
}

/// An overlay shows an empty folder where something is mounted, and a user may not even make one there.
bool has_mount_inside(const Mounts& mounts, const fs::path& folder) {
  const std::string prefix = folder / "";
  const auto next = mounts.upper_bound(prefix);
  return next != mounts.end() && next->first.starts_with(prefix);
}

bool is_folder(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_directory(fs::symlink_status(path, unreadable));
}

/// The largest folders with no mount inside: first those around the likely paths, then the highest.
Paths places_for_overlays(const Mounts& mounts, const Isolation& request) {
  Paths places;
  const auto is_taken = [&](const fs::path& path) {
    return is_kernels(path) || lies_in(path, shared_memory) || lies_in_any(path, request.real) ||
           lies_in_any(path, places);
  };
  for (const fs::path& likely : request.likely) {
    fs::path place;
    for (auto name = likely.begin();
         name != likely.end() && (place.empty() || has_mount_inside(mounts, place));)
      place /= *name++;
    if (!is_taken(place) && !has_mount_inside(mounts, place) && is_folder(place)) places.push_back(place);
  }
  const Paths systems{"/boot", "/etc", "/lost+found", "/run", "/snap", "/usr", "/var/lib"};
  for (std::deque<fs::path> waiting{"/"}; !waiting.empty(); waiting.pop_front()) {
    std::error_code unreadable;
    for (fs::directory_iterator at(waiting.front(), unreadable), end; at != end; at.increment(unreadable)) {
      const fs::path& path = at->path();
      if (places.size() >= most_overlays) return places;
      const auto known = mounts.find(path);
      if (known != mounts.end() && (!known->second.is_local() || (known->second.flags & MS_RDONLY) != 0))
        continue;
      if (is_taken(path) || lies_in_any(path, systems) || !is_folder(path)) continue;
      has_mount_inside(mounts, path) ? waiting.push_back(path) : places.push_back(path);
    }
  }
  return places;
}

/// It is the user's own, but gives the user no more rights than the real one does.
void make_upper_folder(const fs::path& real, const fs::path& upper) {
  struct stat status {};
  if (stat(real.c_str(), &status) != 0 || !fs::create_directories(upper)) return;
  mode_t mode = status.st_mode & 07777;
  if (chown(upper.c_str(), status.st_uid, status.st_gid) != 0 && status.st_uid != geteuid()) {
    const bool may_write = access(real.c_str(), W_OK) == 0 || errno == EROFS;
    mode = (mode & ~S_IWUSR) | (may_write ? S_IWUSR : 0);
  }
  chmod(upper.c_str(), mode);
  const std::array times{status.st_atim, status.st_mtim};
  utimensat(AT_FDCWD, upper.c_str(), times.data(), 0);
}

bool mount_overlay(const fs::path& place, const Isolation& request, const fs::path& scratch,
                   std::size_t number) {
  const auto upper_of = [&](const fs::path& real) { return scratch / overlaid_tree / real.relative_path(); };
  const fs::path work = scratch / "overlay-work" / std::to_string(number);
  const bool knows_owners = !has_own_users();
  fs::create_directories(work);
  make_upper_folder(place, upper_of(place));
  // The kernel could not copy the folders on the way that belong to others.
  for (const fs::path& likely : request.likely) {
    if (knows_owners || !lies_in(likely, place)) continue;
    fs::path folder = place;
    for (const fs::path& name : likely.lexically_relative(place)) {
      folder /= name;
      if (is_folder(folder)) make_upper_folder(folder, upper_of(folder));
    }
  }
  const Handle lower(place);
  const Handle upper(upper_of(place));
  const Handle spare(work);
  const std::string options = "lowerdir=" + lower.path() + ",upperdir=" + upper.path() +
                              ",workdir=" + spare.path() + (knows_owners ? "" : ",userxattr");
  // What is to be discarded need not be flushed. Kernels before 5.10 do not know that option.
  for (const char* extra : {",volatile", ""}) {
    if (mount("overlay", place.c_str(), "overlay", 0, (options + extra).c_str()) != 0) continue;
    struct statvfs status {};
    // It falls back on read-only where the scratch folder's file system is not fit for it.
    if (statvfs(place.c_str(), &status) == 0 && (status.f_flag & ST_RDONLY) == 0) return true;
    umount2(place.c_str(), MNT_DETACH);
    break;
  }
  return false;
}

/// Servers such as a database or the name service, which cannot be reached through an overlay.
std::set<fs::path> sockets_in(const Paths& places) {
  std::set<fs::path> sockets;
  std::ifstream table("/proc/net/unix");
  for (std::string line; std::getline(table, line);) {
    const std::size_t start = line.find(" /");
    if (start == std::string::npos || line.find(" @") < start) continue;
    std::error_code gone;
    const fs::path path = fs::canonical(line.substr(start + 1), gone);
    if (!gone && lies_in_any(path, places) && fs::is_socket(path, gone)) sockets.insert(path);
  }
  return sockets;
}

/// A new tmpfs, since CUDA and NCCL must get true shared memory. What is in the old one is mounted into it.
bool replace_shared_memory() {
  const Handle old(shared_memory);
  if (mount("tmpfs", shared_memory, "tmpfs", MS_NOSUID | MS_NODEV, nullptr) != 0) return false;
  std::error_code ignored;
  for (fs::directory_iterator at(old.path(), ignored), end; at != end; at.increment(ignored)) {
    const fs::path place = shared_memory / at->path().filename();
    if (at->is_symlink(ignored)) {
      fs::copy_symlink(at->path(), place, ignored);
      continue;
    }
    at->is_directory(ignored) ? mkdir(place.c_str(), 0700) : mknod(place.c_str(), S_IFREG | 0600, 0);
    if (!mount_again(at->path(), place)) fs::remove(place, ignored);
  }
  return true;
}

}  // namespace

Mounted mount_view(const Isolation& request) {
  const Mounts mounts = read_mounts();
  const auto require_mount = [](const std::string& source, const fs::path& place) {
    if (!mount_again(source, place))
      throw std::system_error(errno, std::generic_category(), "cannot keep " + place.string() + " writable");
  };
  // Each real path becomes a mount of its own, which stays writable and goes back on top of the overlays.
  std::map<fs::path, Handle> real;
  for (const fs::path& path : request.real) {
    if (path == "/") return {.is_rest_read_only = true};
    if (is_kernels(path) || real.contains(path)) continue;
    require_mount(path, path);
    real.try_emplace(path, path);
  }
  Mounted mounted{.is_rest_read_only = make_read_only(mounts, request.real)};

  const Paths places = places_for_overlays(mounts, request);
  std::map<fs::path, Handle> sockets;
  for (const fs::path& socket : sockets_in(places)) sockets.try_emplace(socket, socket);
  for (const fs::path& place : places) {
    if (mount_overlay(place, request, real.at(request.scratch).path(), mounted.overlaid.size()))
      mounted.overlaid.push_back(place);
  }
  if (!lies_in_any(shared_memory, request.real) && replace_shared_memory())
    mounted.overlaid.emplace_back(shared_memory);
  for (const auto& [path, socket] : sockets) mount_again(socket.path(), path);
  for (const auto& [path, handle] : real) require_mount(handle.path(), path);
  return mounted;
}

}  // namespace membisect
