#include "model/environment.hpp"

#include "model/text.hpp"

namespace membisect {

std::string package_factor(std::string_view name) {
  std::string factor;
  for (const char letter : lowercase(name)) {
    const bool is_separator = letter == '-' || letter == '_' || letter == '.';
    if (!is_separator || !factor.ends_with('-')) factor += is_separator ? '-' : letter;
  }
  return factor == "pytorch" ? "torch" : factor;
}

bool is_package_factor(std::string_view factor) { return factor != "python" && !contains(factor, "."); }

Point point_of(const Lock& lock) {
  Point point;
  for (const CondaPackage& package : lock.conda) {
    point[package_factor(package.name)] = std::string(conda_mark) + package.version;
  }
  for (const auto& [name, package] : lock.pip) {
    point[name] =
        package.url.empty() ? package.version : std::string(trimmed(package.version + " @ " + package.url));
  }
  point["python"] = lock.python_version;
  // The equals sign tells a variable that is set but empty from one that is absent.
  for (const auto& [name, value] : lock.env) point["env." + name] = "=" + value;
  for (const auto& [name, value] : lock.vars) point["var." + name] = "=" + value;
  return point;
}

std::string value_in(const Point& point, const std::string& factor) {
  const auto found = point.find(factor);
  return found == point.end() ? "" : found->second;
}

std::string without_installer(std::string_view value) {
  return std::string(value.starts_with(conda_mark) ? value.substr(conda_mark.size()) : value);
}

std::string shown_value(std::string_view value) {
  if (value.empty()) return "absent";
  return value.starts_with('=') ? std::string(value.substr(1)) : without_installer(value);
}

void assign(Point& point, const std::string& factor, const std::string& value) {
  if (value.empty()) {
    point.erase(factor);
  } else {
    point[factor] = value;
  }
}

std::vector<std::string> differing_factors(const Point& a, const Point& b) {
  Point all = a;
  all.insert(b.begin(), b.end());
  std::vector<std::string> factors;
  for (const auto& [factor, value] : all) {
    if (value_in(a, factor) != value_in(b, factor)) factors.push_back(factor);
  }
  return factors;
}

}  // namespace membisect
