#include "harness/trial/gpu_launch.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/series/series_format.hpp"
#include "harness/system/installation.hpp"
#include "model/text.hpp"
#include "model/version.hpp"

namespace membisect {
namespace {

/// For a torch that came without NVIDIA's wheels, as in their containers.
std::string cuda_of_installed_torch(const fs::path& python, const std::string& python_version) {
  const fs::path file = python.parent_path().parent_path() / "lib" /
                        ("python" + major_minor(python_version)) / "site-packages/torch/version.py";
  const std::string text = read_file(file).value_or("");
  for (const std::string_view line : split(text, '\n')) {
    if (const auto parts = split(line, '\''); line.starts_with("cuda") && parts.size() == 3)
      return major_minor(parts[1]);
  }
  return "";
}

std::string mismatch_in(const Series& series, const Point& point) {
  for (const ProcessSeries& process : series.processes) {
    for (const auto& [index, card] : process.cards) {
      if (short_name_of(card.name) != point.at("gpu"))
        return fmt::format("the program ran on a {}, not the {}; do not set CUDA_VISIBLE_DEVICES in it",
                           card.name, point.at("gpu"));
    }
  }
  for (const auto& [factor, library] : series.libraries) {
    // A wheel's version can have one number more than the library's own.
    const std::string asked = value_in(point, factor);
    if (is_library_factor(factor) && !asked.empty() && !(asked + ".").starts_with(library.version + "."))
      return fmt::format(
          "{} {} was loaded from {}, not the environment's {}; remove that folder from LD_LIBRARY_PATH",
          factor, library.version, library.path, asked);
  }
  return "";
}

}  // namespace

std::string allocator_settings(const Lock& lock) {
  if (lock.hardware.contains("allocator")) return lock.hardware.at("allocator");
  return lock.env.contains(allocator_variable) ? lock.env.at(allocator_variable)
                                               : environment_variable(allocator_variable);
}

Lock installable(Lock lock) {
  if (lock.is_virtual && lock.existing_python.empty())
    std::erase_if(lock.pip, [](const auto& entry) { return is_stood_in_for(entry.first); });
  return lock;
}

std::vector<Guess> guesses_in(const std::vector<GuessedRead>& reads) {
  std::vector<Guess> guesses;
  guesses.reserve(reads.size());
  for (const GuessedRead& read : reads)
    guesses.push_back({read.site, read.function, read.count, read.may_steer, read.inside});
  return guesses;
}

GpuLaunch::GpuLaunch(const Lock& lock, std::vector<RealCard> cards, const fs::path& scratch)
    : lock_(lock), cards_(std::move(cards)), folder_(scratch / "virtual-gpu") {}

std::optional<Unavailable> GpuLaunch::prepare(Command& command, const fs::path& python) const {
  if (lock_.hardware.empty()) return std::nullopt;
  Settings& variables = command.environment;
  if (lock_.hardware.contains("allocator")) {
    variables.erase("PYTORCH_ALLOC_CONF");
    variables[allocator_variable] = lock_.hardware.at("allocator");
  }
  if (!lock_.is_virtual) {
    // CUDA has this device made at its first use, by a setuid program, which an isolated trial cannot run.
    if (!fs::exists("/dev/nvidia-uvm") && find_in_path("nvidia-modprobe", variables["PATH"]))
      run_captured({{"nvidia-modprobe", "-u", "-c=0"}}, 60);
    std::vector<std::string> uuids;
    uuids.reserve(cards_.size());
    for (const RealCard& card : cards_) uuids.push_back(card.uuid);
    if (!lock_.env.contains("CUDA_VISIBLE_DEVICES")) variables["CUDA_VISIBLE_DEVICES"] = join(uuids, ",");
    return std::nullopt;
  }
  const Point point = contents_of(lock_);
  const std::string cuda =
      point.contains("cuda") ? point.at("cuda") : cuda_of_installed_torch(python, lock_.python_version);
  if (cuda.empty())
    return Unavailable{
        "a virtual GPU needs a CUDA build of torch, and this environment has none; add torch==VERSION from "
        "pip"};
  fs::create_directories(folder_);
  const auto prepared =
      prepare_virtual_gpu({find_gpu_profile(point.at("gpu")).value(), std::stoi(point.at("gpus")), cuda,
                           value_in(point, "driver"), value_in(point, "cudnn"), value_in(point, "cublas"),
                           value_in(point, "nccl"), python, folder_});
  if (const auto* refused = std::get_if<Unavailable>(&prepared)) return *refused;
  const auto& launch = std::get<VirtualGpuLaunch>(prepared);
  // The shell's setting is about the real cards.
  if (!lock_.env.contains("CUDA_VISIBLE_DEVICES")) variables.erase("CUDA_VISIBLE_DEVICES");
  for (const auto& [name, value] : launch.variables) variables[name] = value;
  command.preload += ":" + launch.preload;
  if (!launch.library_path.empty()) {
    std::string& folders = variables["LD_LIBRARY_PATH"];
    folders = launch.library_path + (folders.empty() ? "" : ":" + folders);
  }
  return std::nullopt;
}

std::string GpuLaunch::lines_before() const {
  if (lock_.is_virtual) return virtual_lines({});
  std::string lines;
  for (const RealCard& card : cards_) {
    for (const std::int64_t pid : card.tenants) lines += tenant_line(pid);
  }
  return lines;
}

std::string GpuLaunch::lines_after() const {
  if (!lock_.is_virtual) return "";
  const VirtualGpuReport noted = report();
  return virtual_lines({noted.exact_reads, guesses_in(noted.guessed)});
}

bool GpuLaunch::has_gone_astray() const {
  return lock_.is_virtual && std::ranges::any_of(report().guessed, &GuessedRead::may_steer);
}

void GpuLaunch::check(Trial& trial) const {
  if (lock_.hardware.empty()) return;
  const auto unsupported = lock_.is_virtual ? report().unsupported : std::vector<std::string>{};
  if (!unsupported.empty()) {
    trial.ending = Ending::crash;
    trial.problem =
        fmt::format("the virtual GPU cannot run this program ({}); use a real card", join(unsupported));
  } else if (std::string mismatch = mismatch_in(trial.series, point_of(lock_)); !mismatch.empty()) {
    trial.ending = Ending::mismatch;
    trial.problem = std::move(mismatch);
  }
}

}  // namespace membisect
