#include "harness/execution/isolation/isolate.hpp"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <memory>

#include "harness/execution/isolation/mounts.hpp"
#include "harness/execution/isolation/namespaces.hpp"
#include "harness/execution/isolation/write_guard.hpp"
#include "harness/injected/probe/files/view.hpp"

namespace membisect {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const char* what, int number = errno) {
  throw std::system_error(number, std::generic_category(), what);
}

}  // namespace

IsolatedView::IsolatedView(Isolation request) : request_(std::move(request)) {
  const fs::path& scratch = request_.scratch;
  const fs::path here = fs::current_path();
  request_.real.push_back(scratch);
  // A pipe through an overlay would be another pipe.
  std::ranges::copy_if(request_.likely, std::back_inserter(request_.real), [](const fs::path& path) {
    std::error_code absent;
    return fs::is_fifo(path, absent);
  });
  const bool has_mounts = (request_.may_mount || request_.is_confined) && take_own_mounts();
  if (request_.is_confined && (!has_mounts || !confine())) fail("the kernel gives no namespaces");
  if (has_mounts && request_.may_mount) {
    const Mounted mounted = mount_view(request_);
    overlaid_ = mounted.overlaid;
    needs_guard_ = !mounted.is_rest_read_only;
    fs::current_path(here);
  }
  fs::create_directories(scratch / copied_trees / trial_layer);
  std::string name = "/dev/shm/membisect-XXXXXX";
  const bool is_in_memory = mkdtemp(name.data()) != nullptr;
  shared_memory_copies_ = is_in_memory ? fs::path(name) : scratch / "shared-memory";
  fs::create_directories(shared_memory_copies_ / trial_layer);
  request_.real.push_back(shared_memory_copies_);
  write_shared_view();
}

IsolatedView::~IsolatedView() {
  std::error_code gone;
  fs::remove_all(shared_memory_copies_, gone);
}

void IsolatedView::write_shared_view() const {
  std::string zones;
  const auto add = [&](Zone zone, const std::vector<fs::path>& paths) {
    for (const fs::path& path : paths) zones += static_cast<char>(zone) + path.string() + '\0';
  };
  // Of two zones for one path, the first counts.
  add(Zone::real, request_.real);
  add(Zone::real, kernel_folders);
  add(Zone::overlaid, overlaid_);
  const auto keeps_shared_memory = [](const fs::path& path) { return path == "/" || path == "/dev"; };
  if (std::ranges::none_of(request_.real, keeps_shared_memory)) add(Zone::copied, {"/dev/shm"});
  const auto view = std::make_unique<SharedView>();
  const auto put = [](auto& field, const std::string& text) {
    if (text.size() >= field.size()) fail("cannot isolate that many paths", ENAMETOOLONG);
    std::ranges::copy(text, field.begin());
  };
  put(view->zones, zones);
  put(view->copies, request_.scratch / copied_trees);
  put(view->shared_memory_copies, shared_memory_copies_);
  const fs::path file = request_.scratch / "view";
  if (!std::ofstream(file).write(reinterpret_cast<const char*>(view.get()), sizeof(SharedView)).flush())
    fail("cannot write to the scratch folder");
  setenv("MEMBISECT_VIEW", file.c_str(), 1);
  setenv("MEMBISECT_SHARED_MEMORY", shared_memory_copies_.c_str(), 1);
}

bool IsolatedView::enter() const {
  if (request_.is_confined) become_init();
  if (!needs_guard_) return true;
  std::vector<fs::path> writable = request_.real;
  writable.insert(writable.end(), overlaid_.begin(), overlaid_.end());
  return guard_writes(writable);
}

}  // namespace membisect
