#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <tl/expected.hpp>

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

/// What a caller can do about an error, beyond telling the user.
enum class ErrorCode : std::uint8_t { unavailable, needs_other_python, no_such_file };

/// A failure that callers expect, such as a release that does not install. Code looks at `code`; `why` is
/// only for people.
struct Error {
  std::string why;
  ErrorCode code = ErrorCode::unavailable;
};

template <typename T>
using Expected = tl::expected<T, Error>;

inline tl::unexpected<Error> failed(std::string why, ErrorCode code = ErrorCode::unavailable) {
  return tl::unexpected<Error>(Error{std::move(why), code});
}

/// Passes a result's error on.
tl::unexpected<Error> failure_of(const auto& result) { return tl::unexpected<Error>(result.error()); }

}  // namespace membisect
