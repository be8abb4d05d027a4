#include "model/units.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <map>

#include "model/text.hpp"

namespace membisect {
namespace {

std::optional<double> parse_quantity(std::string_view text, const std::map<std::string, double>& units) {
  text = trimmed(text);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{}) return std::nullopt;
  const auto unit = units.find(lowercase(trimmed(text.substr(end - text.data()))));
  if (unit == units.end()) return std::nullopt;
  const double value = number * unit->second;
  return value >= 0 && value < 1e18 ? std::optional(value) : std::nullopt;
}

}  // namespace

std::optional<Bytes> parse_size(std::string_view text) {
  std::map<std::string, double> units{{"", 1}, {"b", 1}};
  double power = 1;
  for (const std::string letter : {"k", "m", "g", "t"}) {
    units[letter] = units[letter + "ib"] = std::pow(1024, power);
    units[letter + "b"] = std::pow(1000, power++);
  }
  const auto bytes = parse_quantity(text, units);
  return bytes ? std::optional<Bytes>(std::llround(*bytes)) : std::nullopt;
}

std::optional<Bytes> parse_size_with_unit(std::string_view text) {
  const bool has_unit = !text.empty() && std::isalpha(static_cast<unsigned char>(text.back())) != 0;
  return has_unit ? parse_size(text) : std::nullopt;
}

std::optional<Seconds> parse_duration(std::string_view text) {
  return parse_quantity(text, {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}});
}

std::string format_size(Bytes bytes) {
  if (std::abs(bytes) < kib) return fmt::format("{} B", bytes);
  auto value = static_cast<double>(bytes) / kib;
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    if (std::abs(value) < kib) return fmt::format("{:.1f} {}", value, unit);
    value /= kib;
  }
  return fmt::format("{:.1f} TiB", value);
}

std::string format_duration(Seconds seconds) {
  if (seconds < 10) return fmt::format("{:.1f} s", seconds);
  const long long whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{} s", whole);
  if (whole < 3600) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{} h {} min", whole / 3600, whole % 3600 / 60);
}

}  // namespace membisect
