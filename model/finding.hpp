#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/units.hpp"

namespace membisect {

/// From the most specific to the most general: each includes those before it.
enum class Metric : std::uint8_t { cpu_tensors, host_heap, host_pss };
inline constexpr std::array<Metric, 3> all_metrics{Metric::cpu_tensors, Metric::host_heap, Metric::host_pss};

enum class Kind : std::uint8_t { leak, peak };
enum class Shape : std::uint8_t { linear, plateau, jump };

std::string_view name_of(Metric metric);
std::string_view name_of(Kind kind);
std::string_view name_of(Shape shape);

struct Finding {
  Kind kind = Kind::leak;
  std::optional<Shape> shape;
  Metric metric = Metric::host_heap;
  std::optional<std::int64_t> rank;
  std::string process;  // "main" or "worker"
  Bytes bytes = 0;
  std::optional<Bytes> bytes_per_step;
  std::string step;
  std::optional<std::int64_t> onset;
};

/// Such as "leak of 4.0 MiB per step in cpu.tensors, rank 1".
std::string describe(const Finding& finding);

}  // namespace membisect
