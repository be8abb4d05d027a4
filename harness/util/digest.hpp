#pragma once

#include <string>
#include <string_view>

namespace membisect {

/// 128 bits in hexadecimal, for naming things by their content.
std::string digest(std::string_view content);

/// 64 random bits in hexadecimal.
std::string random_name();

}  // namespace membisect
