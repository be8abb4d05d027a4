#include "harness/environments/image_resolver.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/system/installation.hpp"

namespace membisect {

ImageResolver::Ground::Ground(Uv& uv, const Workload& workload, const fs::path& scratch, Progress& progress)
    : pythons(uv, cache_folder(), scratch, progress), resolver(uv, pythons, workload, scratch, progress) {}

ImageResolver::ImageResolver(Uv& uv, const Workload& workload, ImageSource& source,
                             std::vector<ImageOrder> orders, fs::path scratch, Progress& progress)
    : uv_(uv),
      workload_(workload),
      source_(source),
      orders_(std::move(orders)),
      scratch_(std::move(scratch)),
      progress_(progress),
      plain_(uv, workload, scratch_, progress) {}

OrUnavailable<ImageResolver::Ground*> ImageResolver::ground_of(const std::string& image) {
  if (!grounds_.contains(image)) {
    const auto read = source_.installed_in(image);
    if (const auto* refused = std::get_if<Unavailable>(&read)) return *refused;
    Ground& ground = *(grounds_[image] = std::make_unique<Ground>(uv_, workload_, scratch_, progress_));
    Installed base = ground.installed = std::get<Installed>(read);
    base.python.clear();  // uv cannot ask it anything from here
    ground.resolver.build_on(base);
    ground.resolver.add_roots(named_);
  }
  return grounds_.at(image).get();
}

/// Null unless the ENV uses its image's Python.
ImageResolver::Ground* ImageResolver::ground_for(const EnvSpec& spec) {
  if (spec.image.empty()) return nullptr;
  const auto found = ground_of(spec.image);
  if (const auto* refused = std::get_if<Unavailable>(&found))
    throw UsageError(
        fmt::format("{}: check the image's name and your login, as {}", spec.label, refused->why));
  Ground* ground = std::get<Ground*>(found);
  const std::string& version = ground->installed.python_version;
  const bool needs_conda = std::ranges::any_of(
      spec.packages, [](const auto& entry) { return entry.second.installer == Installer::conda; });
  const bool fits =
      !version.empty() && (spec.python.empty() || (version + ".").starts_with(spec.python + "."));
  return fits && spec.base_python.empty() && !spec.described && !needs_conda ? ground : nullptr;
}

bool ImageResolver::is_exposed(const std::string& factor) const {
  return exposes_all_ || named_.contains(factor) || exposed_.contains(factor);
}

Lock ImageResolver::laid_on(const Ground& ground, Lock lock) const {
  lock.image.gives_python = true;
  lock.python = ground.installed.python;
  std::size_t own = 0;
  for (auto& [factor, package] : lock.pip) {
    package.donor_stamp.clear();
    own += package.donor.empty() ? 0 : 1;
  }
  if (own == lock.pip.size() && own == ground.installed.distributions.size())
    lock.existing_python = lock.python;
  for (const auto& [factor, value] : contents_of(lock)) {
    const bool comes_with_image = factor == "python" || is_library_factor(factor) ||
                                  (lock.pip.contains(factor) && !lock.pip.at(factor).donor.empty());
    if (comes_with_image && !is_exposed(factor)) lock.image.unnamed.insert(factor);
  }
  return lock;
}

std::vector<Lock> ImageResolver::resolve_ends(const std::vector<EnvSpec>& specs) {
  for (const EnvSpec& spec : specs) {
    for (const auto& [factor, request] : spec.packages) named_.insert(factor);
    for (const auto& [factor, value] : spec.gpu) {
      if (is_library_factor(factor) && factor != "cuda") named_.insert(factor);
      if (factor == "cuda") exposed_.insert(factor);
    }
  }
  // A tag may mean another image today. What it brought on the earlier day is then installed on top.
  if (const auto &first = specs.front().resolved, &last = specs.back().resolved;
      first && last && first->image.reference == last->image.reference) {
    for (const std::string& factor : differing_factors(contents_of(*first), contents_of(*last))) {
      if (factor != "python") exposed_.insert(factor);
    }
  }
  std::vector<EnvSpec> apart = specs;
  std::erase_if(apart, [&](const EnvSpec& spec) { return ground_for(spec) != nullptr; });
  exposes_all_ = !apart.empty();
  const std::vector<Lock> plain = apart.empty() ? std::vector<Lock>{} : plain_.resolver.resolve_ends(apart);
  std::vector<Lock> locks;
  std::size_t next = 0;
  for (const EnvSpec& spec : specs) {
    Ground* ground = ground_for(spec);
    locks.push_back(ground == nullptr ? plain.at(next++)
                                      : laid_on(*ground, ground->resolver.resolve_ends({spec})[0]));
    locks.back().image.reference = spec.image;
  }
  if (plain.size() < specs.size()) {
    const std::set<std::string> all = roots();
    plain_.resolver.add_roots(all);
    for (const auto& [image, ground] : grounds_) ground->resolver.add_roots(all);
  }
  return locks;
}

OrUnavailable<Lock> ImageResolver::resolve(const Request& request) {
  const std::string image = value_in(request.target, "image");
  if (image.empty()) return plain_.resolver.resolve(request);
  const auto found = ground_of(image);
  if (const auto* refused = std::get_if<Unavailable>(&found)) return *refused;
  Ground& ground = *std::get<Ground*>(found);
  const std::string& version = ground.installed.python_version;
  const bool needs_conda = std::ranges::any_of(
      request.target, [](const auto& entry) { return entry.second.starts_with(conda_mark); });
  const bool lies_on_it = !exposes_all_ || (version == value_in(request.target, "python") && !needs_conda);
  if (lies_on_it && version.empty()) return Unavailable{image + " has no Python 3.8 or later on its PATH"};
  Request whole = request;
  if (lies_on_it) {
    try {
      if (!ground.as_it_comes)
        ground.as_it_comes = point_of(ground.resolver.resolve_ends({{.label = image}})[0]);
    } catch (const UsageError& error) {
      return Unavailable{error.what()};
    }
    for (const auto& [factor, value] : *ground.as_it_comes) {
      if (!is_exposed(factor)) whole.target.emplace(factor, value);
    }
  }
  auto resolved = (lies_on_it ? ground : plain_).resolver.resolve(whole);
  if (auto* lock = std::get_if<Lock>(&resolved)) {
    if (lies_on_it) *lock = laid_on(ground, *lock);
    lock->image.reference = image;
  }
  return resolved;
}

std::vector<std::string> ImageResolver::values_between(const std::string& factor, const std::string& from,
                                                       const std::string& to) {
  if (factor == "image") {
    return images_between(from, to, orders_,
                          [this](const std::string& repository) { return source_.tags_of(repository); });
  }
  Ground& ground = exposes_all_ || grounds_.empty() ? plain_ : *grounds_.begin()->second;
  return ground.resolver.values_between(factor, from, to);
}

std::set<std::string> ImageResolver::roots() const {
  std::set<std::string> all = plain_.resolver.roots();
  for (const auto& [image, ground] : grounds_) {
    std::ranges::copy_if(ground->resolver.roots(), std::inserter(all, all.end()),
                         [&](const std::string& factor) { return is_exposed(factor); });
  }
  return all;
}

void ImageResolver::expose(const std::set<std::string>& factors) {
  exposed_.insert(factors.begin(), factors.end());
}

}  // namespace membisect
