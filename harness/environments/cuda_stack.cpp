#include "harness/environments/cuda_stack.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/environments/package_index.hpp"
#include "model/text.hpp"
#include "model/version.hpp"

namespace membisect {
namespace {

std::string wheel_of(const std::string& factor, const std::map<std::string, PipPackage>& packages) {
  const auto found = std::ranges::find_if(
      packages, [&](const auto& entry) { return nvidia_wheel_factor(entry.first) == factor; });
  return found == packages.end() ? "" : found->first;
}

bool begins_with(const std::string& whole, const std::string& numbers) {
  return (whole + ".").starts_with(numbers + ".");
}

std::vector<std::string> newest_first(const std::vector<std::string>& listed) {
  return releases_between(listed, "99999", "0");
}

}  // namespace

const std::vector<std::string>& CudaStack::listed(const std::string& package) {
  if (!listed_.contains(package))
    listed_[package] = package.empty() ? std::vector<std::string>{} : list_versions(uv_.indexes(), package);
  return listed_.at(package);
}

const std::vector<std::string>& CudaStack::releases_of(const std::string& factor, const Lock& lock) {
  return listed(wheel_of(factor, lock.pip));
}

std::string CudaStack::newest_torch_for(const std::string& cuda, const std::string& python) {
  std::string tried_series;
  for (const std::string& release : newest_first(listed("torch"))) {
    // A release's patches keep its CUDA.
    if (std::exchange(tried_series, major_minor(release)) == major_minor(release)) continue;
    const auto resolved = uv_.resolve({.requirements = {"torch==" + release}, .python_version = python});
    const auto* packages = std::get_if<0>(&resolved);
    const std::string wheel = packages == nullptr ? "" : wheel_of("cuda", *packages);
    if (wheel.empty()) continue;
    const auto built_for = Version::parse(major_minor(packages->at(wheel).version));
    if (built_for <= Version::parse(cuda)) return built_for == Version::parse(cuda) ? release : "";
  }
  return "";
}

std::optional<Unavailable> CudaStack::take_build(Lock& lock, const std::string& cuda) {
  PipProblem problem{
      .python = lock.python, .python_version = lock.python_version, .torch_backend = "cu" + cuda};
  std::erase(problem.torch_backend, '.');
  for (const auto& [name, package] : lock.pip) {
    problem.preferred[name] = package.version;
    if (name == "torch" || name == "torchvision" || name == "torchaudio")
      problem.requirements.push_back(name + "==" + package.version.substr(0, package.version.find('+')));
  }
  if (problem.requirements.empty())
    return Unavailable{"cuda chooses a build of torch, and pip installs none here; add torch==VERSION"};
  std::string why = why_no_pytorch_index_;
  try {
    const auto resolved = why.empty() ? uv_.resolve(problem) : Unavailable{why};
    if (const auto* packages = std::get_if<0>(&resolved)) {
      std::erase_if(lock.pip, [](const auto& entry) { return nvidia_wheel_factor(entry.first).has_value(); });
      for (const auto& [name, package] : *packages) {
        if (lock.pip[name].version != package.version) lock.pip[name] = package;
      }
      lock.torch_backend = problem.torch_backend;
      return std::nullopt;
    }
    why = std::get<Unavailable>(resolved).why;
  } catch (const Failure& failure) {
    why = why_no_pytorch_index_ =
        last_lines(failure.what(), 3);  // many machines reach only a mirror of their own
  }
  const std::string usual = value_in(point_of(lock), "cuda");
  return Unavailable{
      fmt::format("the index has {} {}, and PyTorch's own index did not give a build for {}:\n{}",
                  problem.requirements[0], usual.empty() ? "without CUDA" : "for CUDA " + usual, cuda, why)};
}

std::optional<Unavailable> CudaStack::fit(Lock& lock, const Settings& wanted) {
  for (const std::string_view library : library_factors) {
    const std::string factor(library);
    const std::string version = value_in(wanted, factor);
    if (version.empty() || begins_with(value_in(point_of(lock), factor), version)) continue;
    lock.existing_python.clear();
    if (factor == "cuda") {
      if (auto refused = take_build(lock, version)) return refused;
      continue;
    }
    const std::string wheel = wheel_of(factor, lock.pip);
    if (wheel.empty())
      return Unavailable{fmt::format("this torch has no wheel of {} that could be swapped", factor)};
    const auto releases = newest_first(listed(wheel));
    const auto release =
        std::ranges::find_if(releases, [&](const std::string& one) { return begins_with(one, version); });
    if (release == releases.end())
      return Unavailable{fmt::format("the index has no release {} of {}{}", version, wheel,
                                     releases.empty() ? "" : "; its newest is " + releases[0])};
    lock.pip[wheel] = {*release};
  }
  return std::nullopt;
}

}  // namespace membisect
