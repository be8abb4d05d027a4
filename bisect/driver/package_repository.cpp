#include "bisect/driver/package_repository.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/util/cache_entry.hpp"
#include "harness/util/digest.hpp"
#include "harness/util/installation.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

Expected<void> run_git(std::vector<std::string> words, const std::string& address) {
  const auto git = find_in_path("git", environment_variable("PATH"));
  if (!git) return failed("git is not installed");
  words.insert(words.begin(), *git);
  Command command{words};
  command.environment["GIT_TERMINAL_PROMPT"] = "0";
  const Output output = run_captured(command);
  if (output.status.succeeded()) return {};
  return failed(fmt::format("{} cannot be cloned ({})", address, last_lines(output.errors, 1)));
}

std::optional<std::string> tagged_commit(const GitRepository& repository, const std::string& package,
                                         const std::string& version) {
  for (const std::string& prefix : std::vector<std::string>{"v", "", package + "-", package + "-v",
                                                            package + "/v", "release-", "release/", "rel-"}) {
    if (auto commit = repository.commit_named("refs/tags/" + prefix + version)) return commit;
  }
  return std::nullopt;
}

/// Of a folder, for a URL.
std::string percent_encoded(const std::string& path) {
  std::string encoded;
  for (const unsigned char letter : path) {
    const bool is_plain =
        std::isalnum(letter) != 0 || contains("/-_.+", std::string(1, static_cast<char>(letter)));
    encoded += is_plain ? std::string(1, static_cast<char>(letter)) : fmt::format("%{:02X}", letter);
  }
  return encoded;
}

}  // namespace

std::string repository_in(std::string_view metadata) {
  std::string likely;
  for (const std::string_view line : split(metadata.substr(0, metadata.find("\n\n")), '\n')) {
    const std::size_t start = line.find("https://");
    const std::string label = lowercase(line.substr(0, start));
    if (start == std::string_view::npos ||
        !(label.starts_with("project-url:") || label.starts_with("home-page:")))
      continue;
    const std::string_view address = trimmed(line.substr(start));
    const auto parts = split(address, '/');
    const bool is_on_a_forge =
        parts.size() >= 5 && parts[3] != "sponsors" &&
        std::ranges::count(std::array{"github.com", "gitlab.com", "codeberg.org", "bitbucket.org"},
                           parts[2]) > 0;
    // A page of the repository, such as its issues, leads there too.
    std::string repository = is_on_a_forge ? fmt::format("https://{}/{}/{}", parts[2], parts[3],
                                                         parts[4].substr(0, parts[4].find_first_of("#?")))
                                           : std::string(address);
    if (contains(label, "source") || contains(label, "repository")) return repository;
    if (is_on_a_forge && likely.empty()) likely = repository;
  }
  return likely;
}

Expected<ClonedReleases> clone_with_releases(const std::string& address, const std::string& package,
                                             const std::vector<std::string>& versions, Progress& progress) {
  const bool is_folder = !contains(address, "://");
  const std::string origin =
      is_folder ? fs::absolute(expand_home(address)).lexically_normal().string() : address;
  const fs::path clone = cache_folder() / "repositories" / digest(origin);
  const bool was_there = is_cached(clone);
  const auto made = ensure_cache_entry(clone, [&] {
    progress.activity("cloning " + address);
    return run_git({"clone", "--quiet", "--no-checkout", "--", origin, clone}, address);
  });
  if (!made) return failure_of(made);
  const auto repository = GitRepository::holding(clone);
  if (!repository) return failed(address + " has no commits");
  ClonedReleases cloned{*repository, "git+" + (is_folder ? "file://" + percent_encoded(origin) : origin)};
  for (const std::string& version : versions) {
    auto commit = tagged_commit(*repository, package, version);
    if (!commit && was_there && run_git({"-C", clone, "fetch", "--quiet", "--tags"}, address))
      commit = tagged_commit(*repository, package, version);
    if (!commit) return failed(fmt::format("{0} has no tag such as v{1} or {1}", address, version));
    cloned.commits.push_back(*commit);
  }
  return cloned;
}

}  // namespace membisect
