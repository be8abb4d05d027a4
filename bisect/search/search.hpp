#pragma once

#include <functional>
#include <span>
#include <variant>

#include "model/environment.hpp"
#include "model/results.hpp"

namespace membisect {

enum class Result : std::uint8_t { good, bad, skipped };

constexpr std::string_view name_of(Result result) {
  return std::array{"good", "bad", "skipped"}.at(static_cast<std::size_t>(result));
}

/// What a trial showed, at the point that it really had: requirements can move more than was asked for.
struct Observation {
  Point point;
  Result result = Result::skipped;
  Bytes bytes = 0;  // how much of the bad environment's signature it has
};

/// Among fewer, halving is as quick as following a hint.
constexpr std::size_t least_factors_for_hint = 4;

struct SearchSpace {
  Observation good;
  Observation bad;

  /// The factors that are varied for their own sake, likeliest first. All others are dependencies, which
  /// follow.
  std::vector<std::string> leading;

  /// Packages whose modules the program loaded.
  std::set<std::string> loaded;

  /// Packages that the program never loaded and that no other package needs.
  std::set<std::string> unused;

  /// A factor's values strictly between two, in order from the first to the second.
  std::function<std::vector<std::string>(const std::string&, const std::string&, const std::string&)>
      values_between;

  /// The libraries that `carrier` pins. They follow it when it changes, and can be swapped beneath it.
  std::vector<std::string> carried;
  std::string carrier;

  /// The pairs of `gpu` and `driver` that some runner has.
  std::vector<Point> machines;

  /// The package inside which the memory is allocated. It decides what is asked first, and nothing else.
  std::string hint;

  /// Whether an environment needs little or no download. It may be left unset.
  std::function<bool(const Request&)> is_ready;

  /// Set where the values are in no index, as a package's commits are not.
  std::function<ResolvedEnv(const Request&)> environment_for;

  /// By their top-level modules.
  StringMap packages;
};

struct Question {
  Request request;
  bool confirming = false;  // to be answered by a new trial, never from an earlier one

  int round = 0;  // of confirming

  bool operator==(const Question&) const = default;
};

struct Answer {
  Question question;
  Observation observation;
};

struct NextTrial {
  Question question;
  int remaining = 0;                // an estimate, with this one
  std::vector<Question> alongside;  // those that will be asked next, and can be answered meanwhile
  std::string why;
  std::string open;  // what the trials so far have not ruled out
};

/// The trial to run next, or the conclusion that `history` already supports.
/// Untestable releases are stepped around and reported, never guessed.
std::variant<NextTrial, Conclusion> advance(const SearchSpace& space, std::span<const Answer> history);

}  // namespace membisect
