#include "harness/injected/probe/tracing/line_tracer.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstring>

#include "harness/injected/probe/block_sizes.hpp"

namespace membisect::probe {
namespace {

constexpr int call_event = 0;    // PyTrace_CALL
constexpr int line_event = 2;    // PyTrace_LINE
constexpr int return_event = 3;  // PyTrace_RETURN

struct UserFrame {
  Object* frame;
  std::uint32_t file;
  Site site_of_caller;
};

struct Call {
  Object* frame;
  Callee callee;
  bool is_dispatch;  // or beneath one: how an operator is intercepted, and no caller of it
};

struct Thread {
  std::array<Call, 96> calls;  // of any code
  std::size_t call_depth;
  std::array<UserFrame, 64> frames;  // deeper calls count for the line that made them
  std::size_t depth;
  Site site;
  bool is_main;
};

constinit thread_local Thread thread{};
std::atomic<Site> main_site{no_site};
std::atomic<bool> main_is_in_backward{false};  // and so waits for the threads of its devices
void (*after_event)(bool) = nullptr;

// Python's lock guards these.
std::array<const char*, 4096> paths{""};
std::uint32_t file_count = 1;
BlockSizes files_by_name;
std::array<Place, most_sites> places;
std::atomic<Site> place_count{1};
BlockSizes sites_by_place;

Site site_at(std::uint32_t file, int line) {
  const std::uintptr_t place = std::uintptr_t{file} << 32 | static_cast<std::uint32_t>(line);
  const auto* key = reinterpret_cast<const void*>(place);  // NOLINT(performance-no-int-to-ptr)
  if (const std::size_t known = sites_by_place.find(key)) return static_cast<Site>(known);
  if (place_count == most_sites || !sites_by_place.put(key, place_count)) return no_site;
  places[place_count] = {paths[file], line};
  return place_count++;
}

void move_to(Site site) {
  thread.site = site;
  if (thread.is_main) main_site = site;
}

void publish_call() {
  if (thread.is_main)
    main_is_in_backward = thread.call_depth > 0 && strstr(thread.calls[thread.call_depth - 1].callee.path,
                                                          "torch/autograd/") != nullptr;
}

void enter_call(Object* frame, bool is_users) {
  if (thread.call_depth == thread.calls.size()) return;
  const Call caller = thread.call_depth == 0 ? Call{} : thread.calls[thread.call_depth - 1];
  Call call{frame, {path_of_frame(frame), function_of_frame(frame)}};
  call.is_dispatch = caller.is_dispatch || strcmp(call.callee.function, "__torch_dispatch__") == 0 ||
                     strstr(call.callee.path, "/agent/cpu_emulation/") != nullptr;
  const bool is_wrapper = strstr(call.callee.path, "torch/_compile.py") != nullptr ||
                          strstr(call.callee.path, "torch/_dynamo/") != nullptr;
  if (call.is_dispatch || is_wrapper) call.callee = caller.callee;
  if (is_users) call.callee = {};
  thread.calls[thread.call_depth++] = call;
  publish_call();
}

void leave_call() {
  --thread.call_depth;
  publish_call();
}

int on_trace(Object* /*self*/, Object* frame, int event, Object* /*argument*/) {
  after_event(thread.depth > 0 && thread.frames[thread.depth - 1].frame == frame);
  if (event == return_event && thread.call_depth > 0 && thread.calls[thread.call_depth - 1].frame == frame)
    leave_call();
  if (event == call_event) {
    Object* name = file_of_frame(frame);
    const auto file = static_cast<std::uint32_t>(name == nullptr ? 0 : files_by_name.find(name));
    enter_call(frame, file != 0);
    if (file != 0 && thread.depth < thread.frames.size())
      thread.frames[thread.depth++] = {frame, file, thread.site};
  } else if (thread.depth > 0 && thread.frames[thread.depth - 1].frame == frame) {
    if (event == line_event) move_to(site_at(thread.frames[thread.depth - 1].file, python.frame_line(frame)));
    if (event == return_event) move_to(thread.frames[--thread.depth].site_of_caller);
  }
  return 0;
}

}  // namespace

void add_user_file(Object* name, const char* path) {
  const char* kept = file_count < paths.size() ? strdup(path) : nullptr;
  if (kept == nullptr) return;
  python.incref(name);
  paths[file_count] = kept;
  files_by_name.put(name, file_count++);
}

void trace_this_thread(void (*on_event)(bool)) {
  after_event = on_event;
  thread.is_main = syscall(SYS_gettid) == getpid();
  python.set_trace(on_trace, nullptr);
}

Site current_site() { return thread.site != no_site ? thread.site : main_site.load(); }

Callee current_callee() {
  if (thread.site == no_site)
    return main_is_in_backward ? Callee{"torch/autograd/__init__.py", "backward"} : Callee{};
  return thread.call_depth == 0 ? Callee{} : thread.calls[thread.call_depth - 1].callee;
}

Site site_count() { return place_count; }

Place place_of(Site site) { return site == no_site ? Place{"", 0} : places[site]; }

}  // namespace membisect::probe
