#include "bisect/reduce/measuring.hpp"

#include <fmt/format.h>

#include <cmath>

#include "bisect/reduce/syntax/printer.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

constexpr const char* repro_frame =
    R"py(# Exits with 1 where the growth shows, 0 where it does not, and 125 if it cannot run.
{futures}# --- measuring code ---
import atexit, gc, os, sys
_LIMIT = {limit}
{gauge}
def _finish(figure, what={what}):
    verdict = "GROWS" if figure > _LIMIT else "fine"
    print(f"{{verdict}}: {{what}}: {{figure}} bytes (limit {{_LIMIT}})", flush=True)
    os._exit(int(figure > _LIMIT))
def _fail(*error):
    sys.__excepthook__(*error)
{out_of_memory}    os._exit(125)
sys.excepthook = _fail
{method}
# --- end of measuring code ---

{program})py";

constexpr const char* on_out_of_memory =
    R"py(    if error[0] is MemoryError or any(words in str(error[1]) for words in ("out of memory", "can't allocate")):
        _finish(2 * _LIMIT, "out of memory, which counts as")
)py";

constexpr const char* heap_gauge = R"py(def _in_use():  # by malloc, and roughly by Python's small objects
    import ctypes as c
    is_wide = hasattr(c.CDLL(None), "mallinfo2")
    ask = c.CDLL(None)["mallinfo2" if is_wide else "mallinfo"]
    ask.restype = type("Info", (c.Structure,), {"_fields_": [("n", (c.c_size_t if is_wide else c.c_uint) * 10)]})
    heap = ask().n
    return heap[4] + heap[7] + 32 * sys.getallocatedblocks())py";

constexpr const char* page_gauge =
    R"py(def _in_use(pid="self"):  # resident in this process and those below it, without files
    import glob
    try:
        sizes = {line.split()[0]: line.split()[1] for line in open(f"/proc/{pid}/smaps_rollup")}
        below = [child for path in glob.glob(f"/proc/{pid}/task/*/children") for child in open(path).read().split()]
        return 1024 * (int(sizes["Pss:"]) - int(sizes.get("Pss_File:", 0))) + sum(map(_in_use, below))
    except (OSError, KeyError):
        return 0)py";

constexpr const char* shared_gauge = R"py(def _in_use():  # in shared mappings
    rows = [line.split() for line in open("/proc/self/maps")]
    return sum(int(row[0].split("-")[1], 16) - int(row[0].split("-")[0], 16) for row in rows if row[1] == "rw-s"))py";

constexpr const char* resident_peak_gauge = R"py(def _status(key):
    return 1024 * next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(key))
def _in_use():  # the most that was resident, without files
    return _status("VmHWM") - _status("RssFile") - _status("RssShmem"))py";

constexpr const char* device_gauge = R"py(def _in_use():
    from torch import cuda
    return {})py";

constexpr const char* by_steps = R"py(_steps, _readings = iter(range(sys.maxsize)), []
def measure_step(first={first}, last={last}):
    step = next(_steps)
    if step in (first, last):
        gc.collect()
        _readings.append(_in_use())
    if step == last:
        _finish(_readings[1] - _readings[0]))py";

constexpr const char* by_collecting = R"py(_steps = iter(range(sys.maxsize))
def measure_step(first={first}, last={last}):
    step = next(_steps)
    if step == first:
        gc.collect()
        gc.disable()
    if step == last:
        waiting = _in_use()
        gc.collect()
        _finish(waiting - _in_use()))py";

constexpr const char* if_ended_early = R"py(
if __name__ == "__main__":
    atexit.register(_fail, RuntimeError, RuntimeError("it ended before its last step"), None))py";

constexpr const char* by_time = R"py(def start_measuring(readings=[]):
    import statistics, threading, time
    def watch():
        while True:
            readings.append(_in_use())
            time.sleep(0.005)
    def report():
        quarter = len(readings) // 4
        _finish(statistics.median_low(readings[3 * quarter:]) - statistics.median_low(readings[quarter:2 * quarter + 1]))
    if __name__ == "__main__":
        readings.append(_in_use())
        threading.Thread(target=watch, daemon=True).start()
        atexit.register(report))py";

constexpr const char* by_peak = R"py(def start_measuring():
    global _before{reset}
    _before = _in_use()
    if __name__ == "__main__":
        atexit.register(lambda: _finish(_in_use() - _before)))py";

constexpr const char* resetting_resident_peak = R"py(
    __import__("ctypes").CDLL(None).mallopt(-3, 1 << 17)  # large blocks go straight back to the system
    os.write(os.open("/proc/self/clear_refs", os.O_WRONLY), b"5")  # forget the peak of the imports)py";

constexpr const char* stopping_after_steps = R"py(
_steps = iter(range(sys.maxsize))
def measure_step(last={last}):
    if next(_steps) == last:
        _finish(_in_use() - _before))py";

std::string device_figure(Metric metric, bool is_peak) {
  if (metric == Metric::cuda_external)
    return "cuda.mem_get_info()[1] - cuda.mem_get_info()[0] - cuda.memory_reserved()";
  return fmt::format("sum(map(cuda.{}memory_{}, range(cuda.device_count())))", is_peak ? "max_" : "",
                     metric == Metric::cuda_allocated ? "allocated" : "reserved");
}

}  // namespace

Measuring::Measuring(const Specimen& specimen, const Symptom& symptom, bool by_pages)
    : specimen_(specimen),
      symptom_(symptom),
      by_pages_(by_pages),
      counts_steps_(has(specimen.program.code, &python::Node::is_step) &&
                    symptom.original().process != "worker"),
      last_(specimen.sighting.steps) {
  // The probe counts the steps that were begun, and the first is number 0.
  last_ -= last_ < specimen.program.steps || specimen.program.steps >= symptom.all_steps() ? 1 : 0;
  first_ = std::min(last_ / 2,
                    std::max(symptom.original().onset.value_or(0), std::min<std::int64_t>(last_ / 4, 10)));
  // Garbage is held back from then on.
  if (symptom.original().kind == Kind::garbage) {
    const auto enough = static_cast<double>(64 * mib) / std::max(1.0, specimen.sighting.bad);
    last_ = std::min<std::int64_t>(last_, first_ + std::max<std::int64_t>(4, std::llround(enough)));
  }
}

bool Measuring::is_peak() const {
  return symptom_.course() == Course::peak || symptom_.course() == Course::gathered ||
         (symptom_.course() == Course::garbage && !counts_steps_);
}

Bytes Measuring::expected(double level) const {
  if (symptom_.course() == Course::peak || symptom_.course() == Course::gathered) return std::llround(level);
  if (is_peak())
    return std::llround(level / specimen_.sighting.bad * static_cast<double>(symptom_.original().bytes));
  return std::llround(level * static_cast<double>(counts_steps_ ? last_ - first_ : last_ / 2));
}

Bytes Measuring::least_gap() const {
  return (expected_bad() - expected_good()) / (counts_steps_ && !is_peak() ? 2 : 4);
}

std::string Measuring::gauge() const {
  const Metric metric = symptom_.original().metric;
  if (is_on_device(metric)) return fmt::format(device_gauge, device_figure(metric, is_peak()));
  if (is_peak()) return resident_peak_gauge;
  const bool is_own = symptom_.original().process != "worker" && !by_pages_;
  if (is_own && (metric == Metric::cpu_tensors || metric == Metric::host_heap)) return heap_gauge;
  return is_own && metric == Metric::host_shared ? shared_gauge : page_gauge;
}

std::string Measuring::method() const {
  const auto first = fmt::arg("first", first_);
  const auto last = fmt::arg("last", last_);
  if (is_peak()) {
    return fmt::format(
               by_peak,
               fmt::arg("reset", is_on_device(symptom_.original().metric) ? "" : resetting_resident_peak)) +
           (counts_steps_ ? fmt::format(fmt::runtime(stopping_after_steps), last) : "");
  }
  if (!counts_steps_) return by_time;
  return fmt::format(fmt::runtime(symptom_.original().kind == Kind::garbage ? by_collecting : by_steps),
                     first, last) +
         if_ended_early;
}

std::string Measuring::source(Bytes limit) const {
  python::Node code = specimen_.program.code;
  const python::Node futures{python::Syntax::block, "", {code.parts.begin(), after_future_imports(code)}};
  code.parts.erase(code.parts.begin(), after_future_imports(code));
  if (counts_steps_) begin_each_step_with(code, "measure_step()");
  if (is_peak() || !counts_steps_) {
    code.parts.insert(std::ranges::find_if_not(code.parts, &python::Node::is_import),
                      make_statement(python::make_call("start_measuring")));
  }
  const Finding& finding = symptom_.original();
  std::string what = fmt::format("{} from step {} to {}",
                                 finding.kind == Kind::garbage ? "garbage" : "growth", first_, last_);
  if (!counts_steps_) what = "growth over half of the run";
  if (is_peak()) what = "peak";
  what += fmt::format(" of {} memory", is_on_device(finding.metric) ? "GPU" : "host");
  return fmt::format(repro_frame, fmt::arg("futures", listing_of(futures).text), fmt::arg("limit", limit),
                     fmt::arg("gauge", gauge()), fmt::arg("what", '"' + what + '"'),
                     fmt::arg("out_of_memory", symptom_.ran_out() ? on_out_of_memory : ""),
                     fmt::arg("method", method()), fmt::arg("program", listing_of(code).text));
}

std::optional<Measuring::Printed> Measuring::printed_in(std::string_view output) {
  std::optional<Printed> highest;
  for (std::string_view line : split(output, '\n')) {
    const std::size_t start = std::min(line.find("GROWS: "), line.find("fine: "));
    if (start == std::string_view::npos || !contains(line, " bytes (limit ")) continue;
    line = line.substr(start, line.find(')', line.find(" bytes (limit ")) + 1 - start);
    const Bytes figure = std::strtoll(std::string(line.substr(line.rfind(": ") + 2)).c_str(), nullptr, 10);
    if (!highest || figure > highest->figure) highest = {std::string(line), figure};
  }
  return highest;
}

}  // namespace membisect
