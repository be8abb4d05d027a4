#pragma once

#include <array>

#include "harness/injected/recording_format/events.hpp"

namespace membisect::recording {

struct Dtype {
  const char* in_python;
  const char* in_cpp;
  bool is_floating;
};

constexpr Number float32 = 6;
constexpr Number boolean = 11;

/// In the order of c10::ScalarType. Those that a generated program cannot make, such as the quantised ones,
/// become bytes.
inline Dtype dtype_named(Number number) {
  constexpr Dtype byte{"uint8", "Byte", false};
  constexpr std::array<Dtype, 16> all{{byte,
                                       {"int8", "Char", false},
                                       {"int16", "Short", false},
                                       {"int32", "Int", false},
                                       {"int64", "Long", false},
                                       {"float16", "Half", true},
                                       {"float32", "Float", true},
                                       {"float64", "Double", true},
                                       {"complex32", "ComplexHalf", true},
                                       {"complex64", "ComplexFloat", true},
                                       {"complex128", "ComplexDouble", true},
                                       {"bool", "Bool", false},
                                       byte,
                                       byte,
                                       byte,
                                       {"bfloat16", "BFloat16", true}}};
  return static_cast<std::size_t>(number) < all.size() ? all.at(number) : byte;
}

}  // namespace membisect::recording
