#include "bisect/search/replay_oracle.hpp"

#include "model/text.hpp"

namespace membisect {

Point with_values_of(Point base, const Point& source, const Factors& factors) {
  for (const std::string& factor : factors) assign(base, factor, value_in(source, factor));
  return base;
}

std::string some_of(const Factors& factors) {
  constexpr std::ptrdiff_t most = 4;
  if (std::ssize(factors) <= most + 1) return join(factors);
  return join({factors.begin(), factors.begin() + most}) + " and " +
         counted(std::ssize(factors) - most, "other");
}

std::optional<std::size_t> ReplayOracle::when_asked(const Question& question) const {
  const auto found = std::ranges::find(history, question, &Answer::question);
  return found == history.end() ? std::nullopt : std::optional<std::size_t>(found - history.begin());
}

Observation ReplayOracle::ask(const Question& question, std::vector<Question> alongside) const {
  if (const auto at = when_asked(question)) {
    const Observation& seen = history[*at].observation;
    return !question.confirming && correction && correction->point == seen.point ? *correction : seen;
  }
  for (const Observation* end : {&space.good, &space.bad}) {
    if (!question.confirming && question.request.target == end->point) return *end;
  }
  std::erase_if(alongside, [&](const Question& other) { return other == question || when_asked(other); });
  throw NextTrial{question, remaining, alongside, why, open};
}

Request ReplayOracle::request_for(const Point& base, const Point& source, const Factors& factors,
                                  const Factors& required) const {
  Request request{with_values_of(base, source, factors), {required.begin(), required.end()}};
  if (value_in(request.target, space.carrier) == value_in(base, space.carrier))
    request.required.insert(space.carried.begin(), space.carried.end());
  return request;
}

Factors ReplayOracle::leading_among(const Factors& factors) const {
  Factors leading;
  std::ranges::copy_if(space.leading, std::back_inserter(leading), [&](const std::string& factor) {
    return std::ranges::binary_search(factors, factor);
  });
  return leading;
}

}  // namespace membisect
