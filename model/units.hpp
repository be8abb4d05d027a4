#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace membisect {

using Bytes = std::int64_t;
using Seconds = double;

constexpr Bytes kib = 1024;
constexpr Bytes mib = 1024 * kib;
constexpr Bytes gib = 1024 * mib;

/// "512MiB", "4G" (both binary), "100MB" (decimal) or a number of bytes.
std::optional<Bytes> parse_size(std::string_view text);

/// For where a forgotten unit would delete something.
std::optional<Bytes> parse_size_with_unit(std::string_view text);

/// "90s", "10m", "1.5h", "500ms" or a number of seconds.
std::optional<Seconds> parse_duration(std::string_view text);

std::string format_size(Bytes bytes);
std::string format_duration(Seconds seconds);

}  // namespace membisect
