#pragma once

#include <stdexcept>
#include <string>
#include <variant>

namespace membisect {

/// The user can mend it, and the message says where and how. Exit code 2.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// membisect could not do its work: a full disk, an unreachable index. Exit code 3.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A runner did not answer. It may again.
struct Unreachable : Failure {
  using Failure::Failure;
};

/// Ctrl-C or SIGTERM. Exit code 130.
struct Interrupted : std::exception {};

/// An expected disappointment, such as a release that does not install.
struct Unavailable {
  std::string why;
};

template <typename T>
using OrUnavailable = std::variant<T, Unavailable>;

}  // namespace membisect
