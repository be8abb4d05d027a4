#pragma once

#include <variant>

#include <map>
#include <optional>
#include <set>

#include "harness/injected/recording_format/events.hpp"

namespace membisect::recording {

/// What `with` blocks decide.
struct Modes {
  bool has_grad = true;
  Number cpu_autocast = -1;
  Number cuda_autocast = -1;

  bool operator==(const Modes&) const = default;
};

/// Enough of a tensor to make another like it.
struct Likeness {
  Id id = Id::none;
  Shape shape;
  bool requires_grad = false;
  bool is_copied = false;  // it will be changed in place, which a leaf does not allow
  std::optional<Contents> contents;
};

/// One statement. An Action is a drop, a change of `requires_grad`, or `empty_cache`.
struct Line {
  std::variant<Likeness, Call, Backward, SetGradient, Action, Setting> what;
  Modes modes;
};

/// A part of a recording that stands by itself as a program.
struct GeneratedProgram {
  std::vector<Operator> operators;
  std::vector<Likeness> setup;
  std::vector<Line> body;
  std::vector<Id> kept;                    // made in the body, and never dropped
  std::vector<std::pair<Id, Id>> carried;  // after the body, the first takes the second's tensor

  [[nodiscard]] Number calls() const;
};

/// The events from which sketches are drawn, without collectives.
class Excerpt {
 public:
  /// One period of a rank's steady steps, or without `steady` all that it did. Throws Unreadable.
  Excerpt(const std::string& path, Number rank, const std::optional<Repeat>& steady);

  /// The positions of the lines that a generated program may do without.
  [[nodiscard]] std::vector<std::size_t> optional_lines() const;

  /// Those lines, with stand-ins for the tensors that the others made. Each tensor is dropped when the
  /// program dropped it, so leaving lines out makes no leak.
  [[nodiscard]] GeneratedProgram generated(const std::set<std::size_t>& chosen) const;

 private:
  class Drawing;

  struct Entry {
    Event event;
    Modes modes;
    std::vector<Likeness> uses;  // as they were at that moment
  };

  std::vector<Operator> operators_;
  std::vector<Entry> entries_;
  std::map<Id, Likeness> inherited_;  // alive before the first entry
  std::set<Id> left_;                 // and after the last
  std::optional<Repeat> steady_;
};

}  // namespace membisect::recording
