#include "harness/gpu/placement.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/gpu/compatibility.hpp"
#include "harness/virtual_gpu/profiles.hpp"
#include "model/description.hpp"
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

std::string obstacle_on(const Site& site, Point point) {
  const RealCard card = cards_for(point, site.machine).at(0);
  assign(point, "driver", site.machine.driver);
  return incompatibility_in(point, 10 * card.major + card.minor);
}

std::vector<Site> those_where(std::vector<Site> sites, const auto& holds) {
  std::erase_if(sites, [&](const Site& site) { return !holds(site); });
  return sites;
}

std::string first_product_in(const std::vector<Site>& sites) {
  const auto found =
      std::ranges::find_if(sites, [](const Site& site) { return !site.machine.cards.empty(); });
  return found == sites.end() ? "" : found->machine.cards[0].product;
}

}  // namespace

std::string short_name_of(const std::string& product) {
  const auto profile = find_gpu_profile(product);
  return profile ? profile->name
                 : dashed(product.starts_with("NVIDIA ") ? product.substr(product.find(' ') + 1) : product);
}

bool may_mean(const std::string& spelling, const std::string& product) {
  return short_name_of(spelling) == short_name_of(product) ||
         contains("-" + dashed(product) + "-", "-" + dashed(spelling) + "-");
}

std::vector<RealCard> cards_for(const Settings& hardware, const Machine& machine) {
  std::vector<RealCard> cards = machine.cards;
  std::erase_if(
      cards, [&](const RealCard& card) { return short_name_of(card.product) != value_in(hardware, "gpu"); });
  std::ranges::stable_sort(cards, {}, [](const RealCard& card) { return card.used / (1024 * mib); });
  const std::string driver = value_in(hardware, "driver");
  if ((hardware.contains("gpus") && cards.size() < std::stoul(hardware.at("gpus"))) ||
      (!driver.empty() && !(machine.driver + ".").starts_with(driver + ".")))
    return {};
  return cards;
}

Machine machine_of(const NodeClass& nodes) {
  const GpuProfile profile = find_gpu_profile(nodes.gpu).value_or(GpuProfile{.product = nodes.gpu});
  const RealCard card{"", profile.product, profile.memory, 0, profile.major, profile.minor};
  return {nodes.driver, std::vector(static_cast<std::size_t>(nodes.gpus), card)};
}

/// "a100" means the A100 that there is whatever its memory, unless that would make two ends the same.
std::string Placement::name_for(const std::string& spelling, const std::vector<EnvSpec>& specs) const {
  std::string name = short_name_of(spelling);
  if (!sites_for({{"gpu", name}}).empty()) return name;
  for (const Site& site : sites_) {
    for (const RealCard& card : site.machine.cards) {
      std::string near = short_name_of(card.product);
      const bool is_taken = std::ranges::any_of(
          specs, [&](const EnvSpec& spec) { return short_name_of(value_in(spec.gpu, "gpu")) == near; });
      if (!is_taken && may_mean(spelling, card.product)) return near;
    }
  }
  return name;
}

/// Gives each ENV a site's hardware, or changes none and says what is lacking.
std::string Placement::fit(std::vector<EnvSpec>& specs) const {
  std::vector<EnvSpec> fitted = specs;
  for (EnvSpec& spec : fitted) {
    spec.gpu.emplace("gpu", first_product_in(sites_));
    spec.gpu.emplace("gpus", "1");
    spec.gpu["gpu"] = name_for(spec.gpu["gpu"], specs);
    std::vector<Site> able =
        those_where(sites_, [&](const Site& site) { return !cards_for(spec.gpu, site.machine).empty(); });
    if (able.empty()) return lack_for(spec.gpu);
    std::ranges::stable_partition(able,
                                  [&](const Site& site) { return obstacle_on(site, spec.gpu).empty(); });
    assign(spec.gpu, "driver", able[0].machine.driver);
  }
  specs = fitted;
  return "";
}

void Placement::stand_in_for(std::vector<EnvSpec>& specs, const std::string& usual) const {
  for (EnvSpec& spec : specs) {
    spec.gpu.emplace("gpu", usual);
    spec.gpu.emplace("gpus", "1");
    const std::string& name = spec.gpu["gpu"] = short_name_of(spec.gpu["gpu"]);
    if (find_gpu_profile(name)) continue;
    // A card in a file is no typing error.
    const bool is_from_file = spec.described && name == short_name_of(value_in(spec.described->gpu, "gpu"));
    throw UsageError(
        fmt::format("{}: there is no virtual GPU '{}'; {}", spec.label, name,
                    is_from_file ? fmt::format("write {},gpu=NAME with a card of yours, none, or one of: {}",
                                               spec.label, join(profile_names()))
                                 : suggest(name, profile_names())));
  }
}

Placement::Placement(std::vector<EnvSpec>& specs, GpuChoice choice, const std::vector<Site>& sites)
    : sites_(those_where(sites, [](const Site& site) { return !site.nodes.is_virtual; })) {
  if (std::ranges::all_of(specs, [](const EnvSpec& spec) { return spec.gpu.empty(); })) {
    if (choice == GpuChoice::virtual_only)
      throw UsageError("--virtual needs a card to stand in for; add one to the ENV, such as gpu=a100");
    return;
  }
  const std::string usual = first_product_in(sites);
  for (const EnvSpec& spec : specs) {
    if (!spec.gpu.contains("gpu") && usual.empty())
      throw UsageError(fmt::format(
          "{} names no card, and there is none here; add one to it, such as gpu=a100", spec.label));
  }
  const std::string lack = choice == GpuChoice::virtual_only ? "" : fit(specs);
  if (!lack.empty() && choice == GpuChoice::real)
    throw UsageError(lack + "; add a runner that has, or ask for a prediction with --virtual");
  if (!lack.empty())
    announcement_ = lack + ", so all trials run on virtual GPUs, and the result is a prediction";
  is_virtual_ = !lack.empty() || choice == GpuChoice::virtual_only;
  if (is_virtual_) {
    sites_ = those_where(sites, [](const Site& site) { return site.nodes.is_virtual; });
    has_any_card_ = !fit(specs).empty();
  }
  if (has_any_card_) {
    sites_ = sites;
    stand_in_for(specs, usual);
  }
  for (const EnvSpec& spec : specs) {
    if (const std::string obstacle = obstacle_to(spec.gpu); !obstacle.empty())
      throw UsageError(spec.label + ": " + obstacle);
  }
}

std::vector<Site> Placement::sites_for(const Point& point) const {
  const bool needs_card = point.contains("gpu") && !has_any_card_;
  const std::vector<Site> able = those_where(sites_, [&](const Site& site) {
    return needs_card ? !cards_for(point, site.machine).empty() : site.nodes.gpu.empty();
  });
  return those_where(able, [&](const Site& site) {
    return site.identity == able[0].identity && site.runner.is_fallback == able[0].runner.is_fallback;
  });
}

std::string Placement::lack_for(const Settings& hardware) const {
  const std::string& gpu = hardware.at("gpu");
  const bool is_alone = std::ranges::all_of(sites_, [](const Site& site) { return site.runner.is_fallback; });
  const std::string subject = is_alone ? "this machine has no" : "no runner has a real";
  const std::string count = value_in(hardware, "gpus");
  if (sites_for({{"gpu", gpu}}).empty()) return fmt::format("{} {}", subject, gpu);
  if (!count.empty() && sites_for({{"gpu", gpu}, {"gpus", count}}).empty())
    return fmt::format("{} {} {} cards", is_alone ? "this machine lacks" : "no runner has", count, gpu);
  return fmt::format("{} {} with driver {}", is_alone ? subject : "no runner has the", gpu,
                     value_in(hardware, "driver"));
}

std::string Placement::obstacle_to(const Point& point) const {
  if (!point.contains("gpu")) return "";
  if (has_any_card_) {
    const GpuProfile profile = find_gpu_profile(point.at("gpu")).value_or(GpuProfile{});
    return incompatibility_in(point, 10 * profile.major + profile.minor);
  }
  const std::vector<Site> able = sites_for(point);
  return able.empty() ? lack_for(point) : obstacle_on(able[0], point);
}

std::vector<Point> Placement::hardware_on_offer() const {
  std::set<Point> offers;
  for (const Site& site : sites_) {
    for (const RealCard& card : site.machine.cards) {
      if (!has_any_card_ && !site.machine.driver.empty())
        offers.insert({{"gpu", short_name_of(card.product)}, {"driver", site.machine.driver}});
    }
  }
  return {offers.begin(), offers.end()};
}

}  // namespace membisect
