#include "harness/gpu/placement.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/gpu/compatibility.hpp"
#include "harness/virtual_gpu/profiles.hpp"
#include "model/errors.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

std::string dashed(std::string_view text) {
  std::string words = lowercase(text);
  std::ranges::replace(words, ' ', '-');
  return words;
}

std::vector<std::string> profile_names() {
  std::vector<std::string> names;
  for (const GpuProfile& profile : gpu_profiles()) names.push_back(profile.name);
  return names;
}

}  // namespace

std::string short_name_of(const std::string& product) {
  const auto profile = find_gpu_profile(product);
  return profile ? profile->name
                 : dashed(product.starts_with("NVIDIA ") ? product.substr(product.find(' ') + 1) : product);
}

/// "a100" means this machine's A100 whatever its memory, unless that would make two ends the same.
std::string Placement::name_for(const std::string& spelling, const std::vector<EnvSpec>& specs) const {
  std::string name = short_name_of(spelling);
  if (!cards_for({{"gpu", name}}).empty()) return name;
  for (const RealCard& card : machine_.cards) {
    std::string local = short_name_of(card.product);
    const bool is_taken = std::ranges::any_of(
        specs, [&](const EnvSpec& spec) { return short_name_of(value_in(spec.gpu, "gpu")) == local; });
    if (!is_taken && contains("-" + dashed(card.product) + "-", "-" + dashed(spelling) + "-")) return local;
  }
  return name;
}

Placement::Placement(std::vector<EnvSpec>& specs, GpuChoice choice, Machine machine)
    : machine_(std::move(machine)) {
  if (std::ranges::all_of(specs, [](const EnvSpec& spec) { return spec.gpu.empty(); })) {
    if (choice == GpuChoice::virtual_only)
      throw UsageError("--virtual needs a card to stand in for; add one to the ENV, such as gpu=a100");
    return;
  }
  const std::string usual = machine_.cards.empty() ? "" : machine_.cards[0].product;
  if (choice == GpuChoice::virtual_only) machine_.cards.clear();
  const std::vector<EnvSpec> as_written = specs;
  std::string lack;
  for (EnvSpec& spec : specs) {
    if (!spec.gpu.contains("gpu") && usual.empty())
      throw UsageError(fmt::format(
          "{} names no card, and this machine has none; add one to it, such as gpu=a100", spec.label));
    spec.gpu["gpu"] = name_for(spec.gpu.contains("gpu") ? spec.gpu["gpu"] : usual, as_written);
    spec.gpu.emplace("gpus", "1");
    if (lack.empty()) lack = lack_for(spec.gpu);
  }
  is_virtual_ = !lack.empty();
  if (is_virtual_ && choice == GpuChoice::real)
    throw UsageError(lack + "; run it on a machine that has, or leave out --real for a prediction");
  if (is_virtual_ && choice != GpuChoice::virtual_only)
    announcement_ = lack + ", so all trials run on virtual GPUs, and the result is a prediction";
  for (EnvSpec& spec : specs) {
    const std::string& name = spec.gpu["gpu"];
    if (is_virtual_ && !find_gpu_profile(name))
      throw UsageError(fmt::format("{}: there is no virtual GPU '{}'; {}", spec.label, name,
                                   suggest(name, profile_names())));
    if (!is_virtual_) spec.gpu["driver"] = machine_.driver;
    if (const std::string obstacle = obstacle_to(spec.gpu); !obstacle.empty())
      throw UsageError(spec.label + ": " + obstacle);
  }
}

std::vector<RealCard> Placement::cards_for(const Settings& hardware) const {
  std::vector<RealCard> cards = machine_.cards;
  std::erase_if(
      cards, [&](const RealCard& card) { return short_name_of(card.product) != value_in(hardware, "gpu"); });
  std::ranges::stable_sort(cards, {}, [](const RealCard& card) { return card.used / (1024 * mib); });
  if (hardware.contains("gpus"))
    cards.resize(std::min<std::size_t>(cards.size(), std::stoul(hardware.at("gpus"))));
  return cards;
}

std::string Placement::lack_for(const Settings& hardware) const {
  const std::size_t cards = cards_for(hardware).size();
  const std::string driver = value_in(hardware, "driver");
  if (cards == 0) return "this machine has no " + hardware.at("gpu");
  if (cards < std::stoul(hardware.at("gpus")))
    return fmt::format("this machine has only {} of {} {} cards", cards, hardware.at("gpus"),
                       hardware.at("gpu"));
  if (!driver.empty() && !(machine_.driver + ".").starts_with(driver + "."))
    return fmt::format("this machine has no driver {}, but {}", driver, machine_.driver);
  return "";
}

std::string Placement::obstacle_to(const Point& point) const {
  if (!point.contains("gpu")) return "";
  if (is_virtual_) {
    const GpuProfile profile = find_gpu_profile(point.at("gpu")).value_or(GpuProfile{});
    return incompatibility_in(point, 10 * profile.major + profile.minor);
  }
  if (std::string lack = lack_for(point); !lack.empty()) return lack;
  const RealCard card = cards_for(point).front();
  return incompatibility_in(point, 10 * card.major + card.minor);
}

}  // namespace membisect
