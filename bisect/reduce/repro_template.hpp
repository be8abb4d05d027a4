#pragma once

#include "bisect/reduce/shrinker.hpp"

namespace membisect {

/// The code by which repro.py measures itself, with nothing but the libraries under test.
class ReproTemplate {
 public:
  /// A host's heap is read from glibc unless `by_pages`, which also works with another allocator.
  ReproTemplate(const PassingCandidate& passing, const InterestingnessTest& interestingness, bool by_pages);

  /// What it should print on each side, going by the probe.
  [[nodiscard]] Bytes expected_bad() const { return expected(passing_.measurement.bad); }
  [[nodiscard]] Bytes expected_good() const { return expected(passing_.measurement.good); }

  /// The least gap between the sides that can still be the same finding.
  [[nodiscard]] Bytes least_gap() const;

  /// All of repro.py. It exits 1 when its figure is above `limit`.
  [[nodiscard]] std::string source(Bytes limit) const;

  struct Printed {
    std::string line;
    Bytes figure = 0;
  };

  /// The highest figure in a run's output, where each rank prints one.
  static std::optional<Printed> printed_in(std::string_view output);

 private:
  [[nodiscard]] Bytes expected(double level) const;
  [[nodiscard]] std::string gauge() const;
  [[nodiscard]] std::string method() const;
  [[nodiscard]] bool is_peak() const;

  const PassingCandidate& passing_;
  const InterestingnessTest& interestingness_;
  bool by_pages_;
  bool counts_steps_;
  std::int64_t first_ = 0;
  std::int64_t last_ = 0;
};

}  // namespace membisect
