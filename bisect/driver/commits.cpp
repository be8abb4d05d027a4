#include "bisect/driver/commits.hpp"

#include <fmt/format.h>

#include "bisect/driver/package_repository.hpp"
#include "bisect/search/commit_order.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

/// The commits of a repository as the values of one factor, each behind `prefix`.
class CommitSearch {
 public:
  CommitSearch(const GitRepository& repository, std::string factor, std::string prefix,
               const Signature& signature, SearchDriver& trials, Progress& progress)
      : repository_(repository),
        factor_(std::move(factor)),
        prefix_(std::move(prefix)),
        signature_(signature),
        trials_(trials),
        progress_(progress) {}

  /// Nothing unless those two commits are good and bad on `base`, and a search between them finds one
  /// culprit.
  std::optional<Culprit> between(const std::string& good, const std::string& bad, const Point& base) {
    SearchSpace space = space_on(base);
    space.values_between = [this](const std::string& factor, const std::string& from, const std::string& to) {
      std::vector<std::string> values;
      if (factor == factor_) values = repository_.between(commit_of(from), commit_of(to));
      for (std::string& value : values) value.insert(0, prefix_);
      return values;
    };
    const auto try_end = [&](const std::string& commit) {
      const Observation seen = trials_.try_out(request_for(commit, base), signature_, space,
                                               "checks an end of the commits to search");
      if (seen.result == Result::skipped) untestable = commit;
      return seen;
    };
    const Observation first = try_end(good);
    if (first.result != Result::good) return std::nullopt;
    space.bad = try_end(bad);
    space.good = first;
    if (space.bad.result != Result::bad) return std::nullopt;
    // All that the culprit needs is in `base`, so there is one, unless a second boundary is.
    const Conclusion inner = trials_.search(signature_, space);
    if (inner.culprits.empty() || inner.culprits[0].factor != factor_) return std::nullopt;
    return inner.culprits[0];
  }

  /// The same, where `good` and `bad` are taken to be so. The likeliest commits are tried first, and the
  /// whole search is left for where that leads nowhere.
  std::optional<Culprit> likeliest_between(const std::string& good, const std::string& bad, const Point& base,
                                           const Finding& finding, const std::set<std::string>& loaded) {
    constexpr int most_hints = 6;
    std::vector<std::string> commits = repository_.between(good, bad);
    commits.insert(commits.begin(), good);
    commits.push_back(bad);
    std::vector<Suspicion> steps{Suspicion::none};
    for (std::size_t at = 1; at < commits.size(); ++at)
      steps.push_back(
          suspicion_of(repository_.changes_by_function(commits[at - 1], commits[at]), finding, loaded));
    const SearchSpace space = space_on(base);
    std::map<std::size_t, Observation> confirmed;
    const auto try_commit = [&](std::size_t at, bool confirms, const char* why) {
      const Question question{request_for(commits[at], base), confirms};
      Observation seen = trials_.observe(trials_.run({question}, space, 2).at(0), signature_, space, why);
      if (confirms) confirmed[at] = seen;
      return seen;
    };
    std::size_t low = 0;
    std::size_t high = commits.size() - 1;
    for (int tries = 0; high - low > 1; ++tries) {
      const auto next = next_commit(steps, low, high, tries < most_hints);
      if (!next) break;
      // A fresh trial beside a prime suspect may be that side's confirmation too.
      const bool is_hint =
          std::max(steps[*next], *next + 1 == high ? steps[high] : Suspicion::none) > Suspicion::loaded;
      const Result result = try_commit(*next, is_hint,
                                       is_hint ? "it is beside a change to the cause's code"
                                               : "it halves the commits that change what was loaded")
                                .result;
      if (result == Result::skipped) break;
      (result == Result::good ? low : high) = *next;
    }
    if (high - low > 1) return between(commits[low], commits[high], base);
    for (const std::size_t side : {low, high}) {
      if (!confirmed.contains(side)) try_commit(side, true, "confirms a side of the commit");
    }
    if (confirmed[low].result != Result::good || confirmed[high].result != Result::bad)
      return between(good, bad, base);
    return Culprit{.factor = factor_,
                   .good = prefix_ + commits[low],
                   .bad = prefix_ + commits[high],
                   .good_side = confirmed[low].point,
                   .bad_side = confirmed[high].point};
  }

  /// A merge stays the culprit unless the branch that it brought in begins good and ends bad.
  Culprit inside_merges(Culprit culprit) {
    while (const auto branch =
               repository_.branch_merged_by(commit_of(culprit.bad), commit_of(culprit.good))) {
      progress_.note("the growth comes with a merge; looking at the commits of its branch");
      const auto inner = between(branch->first, branch->second, culprit.bad_side);
      if (!inner) break;
      const int group = culprit.group;
      culprit = *inner;
      culprit.group = group;
    }
    return culprit;
  }

  [[nodiscard]] GuiltyCommit commit_at(const Culprit& boundary) const {
    const std::string good = commit_of(boundary.good);
    const std::string bad = commit_of(boundary.bad);
    if (!boundary.skipped.empty()) {
      return {.note = fmt::format("it lies between {:.12} and {:.12}, where {} could not be tested", good,
                                  bad, counted(std::ssize(boundary.skipped), "commit"))};
    }
    // Where the good side is the later one, it is the commit that mends it.
    const bool is_fix = repository_.is_ancestor(bad, good);
    return {is_fix ? good : bad, repository_.subject_of(is_fix ? good : bad), is_fix};
  }

  std::function<ResolvedEnv(const Request&)> environment_for;  // as in SearchSpace
  std::string untestable;                                      // an end that could not be built or run

 private:
  [[nodiscard]] SearchSpace space_on(const Point& base) const {
    return {.good = {base}, .bad = {base}, .leading = {factor_}, .environment_for = environment_for};
  }

  [[nodiscard]] Request request_for(const std::string& commit, Point base) const {
    base[factor_] = prefix_ + commit;
    return {base};
  }

  [[nodiscard]] std::string commit_of(const std::string& value) const { return value.substr(prefix_.size()); }

  const GitRepository& repository_;
  std::string factor_;
  std::string prefix_;
  const Signature& signature_;
  SearchDriver& trials_;
  Progress& progress_;
};

Expected<GuiltyCommit> search_package(const Culprit& culprit, const Signature& signature,
                                      const SearchContext& context, SearchDriver& trials) {
  EnvironmentSource& source = context.source;
  Progress& progress = context.progress;
  std::string address = value_in(context.options.search.repositories, culprit.factor);
  const auto resolved = source.resolve({culprit.bad_side});
  if (!resolved) return failure_of(resolved);
  const ResolvedEnv& base = *resolved;
  const std::string remedy = fmt::format("give it with --repository {}=URL", culprit.factor);
  if (address.empty()) {
    const Installed installed = source.inspect(base, "the culprit").value_or(Installed{});
    if (const auto found = installed.distributions.find(culprit.factor);
        found != installed.distributions.end())
      address = repository_in(try_read_file(found->second.metadata / "METADATA").value_or(""));
    if (address.empty()) return failed("the package names no repository; " + remedy);
  }
  const std::string bad_version = without_installer(culprit.bad);
  const auto releases =
      clone_with_releases(address, culprit.factor, {without_installer(culprit.good), bad_version}, progress);
  if (!releases) return failed(releases.error().why + "; if it is elsewhere, " + remedy);
  const GitRepository& repository = releases->repository;
  const std::string& url = releases->url;

  // Each commit gets the dependencies of the bad release, so that nothing else moves.
  const std::string prefix = fmt::format("{} @ {}@", bad_version, url);
  CommitSearch search(repository, culprit.factor, prefix, signature, trials, progress);
  search.environment_for = [&](const Request& request) {
    ResolvedEnv environment = base;
    environment.existing_python.clear();
    const std::string commit = request.target.at(culprit.factor).substr(prefix.size());
    environment.pip[culprit.factor] = {
        .version = bad_version, .url = url + "@" + commit, .built_as_of = repository.time_of(commit)};
    return environment;
  };
  auto boundary = search.likeliest_between(releases->commits.at(0), releases->commits.at(1), culprit.bad_side,
                                           culprit.finding, context.tracer.loaded_files());
  if (boundary) boundary = search.inside_merges(*boundary);
  if (!boundary && !search.untestable.empty())
    return failed(
        fmt::format("commit {:.12} could not be built and tested; the evidence says why", search.untestable));
  if (!boundary)
    return failed("built from their tags, the two releases do not repeat the difference; see the evidence");
  return search.commit_at(*boundary);
}

}  // namespace

void name_own_commit(Culprit& culprit, const Signature& signature, bool may_search,
                     const GitRepository& repository, SearchDriver& trials, Progress& progress) {
  CommitSearch search(repository, "rev", "", signature, trials, progress);
  if (may_search) culprit = search.inside_merges(culprit);
  culprit.commit = search.commit_at(culprit);
}

void find_package_commit(Culprit& culprit, const Signature& signature, const SearchContext& context,
                         SearchDriver& trials) {
  const auto found = search_package(culprit, signature, context, trials);
  culprit.commit = found ? *found : GuiltyCommit{.note = found.error().why};
}

}  // namespace membisect
