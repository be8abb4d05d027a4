#include "bisect/driver/commits.hpp"

#include <fmt/format.h>

#include "bisect/driver/package_repository.hpp"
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
    SearchSpace space{{base}, {base}, {factor_}};
    space.environment_for = environment_for;
    space.values_between = [this](const std::string& factor, const std::string& from, const std::string& to) {
      std::vector<std::string> values;
      if (factor == factor_) values = repository_.between(commit_of(from), commit_of(to));
      for (std::string& value : values) value.insert(0, prefix_);
      return values;
    };
    const auto try_end = [&](const std::string& commit) {
      Request request{base};
      request.target[factor_] = prefix_ + commit;
      return trials_.try_out(request, signature_, space, "checks an end of the commits to search");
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

 private:
  [[nodiscard]] std::string commit_of(const std::string& value) const { return value.substr(prefix_.size()); }

  const GitRepository& repository_;
  std::string factor_;
  std::string prefix_;
  const Signature& signature_;
  SearchDriver& trials_;
  Progress& progress_;
};

Expected<GuiltyCommit> search_package(const Culprit& culprit, const Signature& signature, std::string address,
                                      EnvironmentSource& source, SearchDriver& trials, Progress& progress) {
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
  const auto& [repository, url, commits] = *releases;

  // Each commit gets the dependencies of the bad release, so that nothing else moves.
  const std::string prefix = fmt::format("{} @ {}@", bad_version, url);
  CommitSearch search(repository, culprit.factor, prefix, signature, trials, progress);
  search.environment_for = [&](const Request& request) {
    ResolvedEnv environment = base;
    environment.existing_python.clear();
    environment.pip[culprit.factor] = {bad_version,
                                       url + "@" + request.target.at(culprit.factor).substr(prefix.size())};
    return environment;
  };
  auto boundary = search.between(commits.at(0), commits.at(1), culprit.bad_side);
  if (boundary) boundary = search.inside_merges(*boundary);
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

void find_package_commit(Culprit& culprit, const Signature& signature, std::string address,
                         EnvironmentSource& source, SearchDriver& trials, Progress& progress) {
  const auto found = search_package(culprit, signature, std::move(address), source, trials, progress);
  culprit.commit = found ? *found : GuiltyCommit{.note = found.error().why};
}

}  // namespace membisect
