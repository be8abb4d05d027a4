#include "harness/execution/containers/engine.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "harness/util/cache_entry.hpp"
#include "harness/util/digest.hpp"
#include "harness/util/installation.hpp"
#include "harness/util/interrupt.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

using Words = std::vector<std::string>;

constexpr Seconds longest_pull = 4 * 3600;

bool is_on_path(const std::string& program) {
  return find_in_path(program, environment_variable("PATH")).has_value();
}

bool is_file(const std::string& image) {
  return (image.ends_with(".sif") && !contains(image, "://")) || image.starts_with('/') ||
         image.starts_with("./");
}

tl::unexpected<Error> not_pulled(const std::string& image, const Output& output) {
  if (contains(lowercase(output.errors), "no space left"))
    throw Failure(
        fmt::format("there is no room for {}; free some disk:\n{}", image, last_lines(output.errors, 2)));
  return failed(fmt::format("{} could not be pulled:\n{}", image, last_lines(output.errors, 2)));
}

void add_words(Words& words, std::string_view text, char separator) {
  for (const std::string_view word : split(text, separator)) {
    if (!trimmed(word).empty()) words.emplace_back(trimmed(word));
  }
}

Words other_groups() {
  std::vector<gid_t> groups(static_cast<std::size_t>(getgroups(0, nullptr)));
  getgroups(static_cast<int>(groups.size()), groups.data());
  Words names(groups.size());
  std::ranges::transform(groups, names.begin(), [](gid_t group) { return std::to_string(group); });
  return names;
}

}  // namespace

std::string find_engine(const std::string& wanted, const std::string& image) {
  Words engines{"podman", "docker", "apptainer"};
  if (is_file(image)) engines = {"apptainer"};
  if (!wanted.empty()) engines = {wanted};
  const auto found = std::ranges::find_if(engines, is_on_path);
  return found == engines.end() ? "" : *found;
}

Engine::Engine(const std::string& wanted, const std::string& image) : name_(find_engine(wanted, image)) {
  if (name_.empty()) {
    throw Failure(fmt::format(
        "{} needs {}, which is not on PATH; install it, or load it in the runner's 'setup'", image,
        wanted.empty() ? (is_file(image) ? "apptainer" : "podman, docker or apptainer") : wanted));
  }
}

Output Engine::ask(Words arguments, Seconds timeout) const {
  arguments.insert(arguments.begin(), name_);
  return run_captured({.arguments = arguments, .offspring = Offspring::trusted}, timeout);
}

Expected<LocalImage> Engine::fetch_file(const std::string& image, const fs::path& cache,
                                        Progress& progress) const {
  fs::path file = fs::absolute(image).lexically_normal();
  if (!is_file(image)) {
    file = cache / "images" / digest(image) / "image.sif";
    const auto made = ensure_cache_entry(file.parent_path(), [&]() -> Expected<void> {
      progress.activity("pulling " + image);
      fs::create_directories(file.parent_path());
      const Output pulled =
          ask({"pull", file, contains(image, "://") ? image : "docker://" + image}, longest_pull);
      if (!pulled.status.succeeded()) return not_pulled(image, pulled);
      return {};
    });
    if (!made) return failure_of(made);
  }
  if (!fs::exists(file)) return failed("there is no image at " + file.string());
  return LocalImage{file, digest(fmt::format("{} {}", file.string(),
                                             fs::last_write_time(file).time_since_epoch().count()))};
}

Expected<LocalImage> Engine::fetch(const std::string& image, const fs::path& cache,
                                   Progress& progress) const {
  if (name_ == "apptainer") return fetch_file(image, cache, progress);
  if (is_file(image))
    return failed(fmt::format("{} cannot run the file {}; only apptainer can", name_, image));
  const Words inspect{"image", "inspect", "--format={{.Id}}", image};
  Output found = ask(inspect);
  if (!found.status.succeeded()) {
    if (const Output state = ask({"images", "--quiet"}); !state.status.succeeded())
      throw Failure(fmt::format("{} does not work; mend it, or name another engine with 'container':\n{}",
                                name_, last_lines(state.errors, 3)));
    progress.activity("pulling " + image);
    const Output pulled = ask({"pull", "--quiet", image}, longest_pull);
    found = ask(inspect);
    if (!found.status.succeeded()) return not_pulled(image, pulled);
  }
  const std::string id = last_lines(found.out, 1);
  return LocalImage{id, id.substr(id.find(':') + 1, 32)};
}

Words Engine::tags_of(const std::string& repository, Progress& progress) const {
  Words tags;
  if (name_ != "apptainer") add_words(tags, ask({"images", "--format={{.Tag}}", repository}).out, '\n');
  if (repository.starts_with("localhost/")) return tags;
  Output listed{{1}, "", "that takes podman or skopeo"};
  if (is_on_path("skopeo")) {
    listed = run_captured({{"skopeo", "list-tags", "docker://" + repository}}, 300);
    std::string list = listed.out.substr(std::min(listed.out.find('['), listed.out.size()));
    std::erase_if(list, [](char byte) { return contains("[]}\"", std::string(1, byte)); });
    add_words(tags, list, ',');
  } else if (name_ == "podman") {
    listed = ask({"search", "--list-tags", "--limit=100000", "--format={{.Tag}}", repository}, 300);
    add_words(tags, listed.out, '\n');
  }
  if (!listed.status.succeeded()) {
    progress.note(
        fmt::format("the registry's tags of {} could not be listed ({}), so only local ones are tried; name "
                    "others with --images",
                    repository, last_lines(listed.errors, 1)));
  }
  return tags;
}

bool Engine::is_rootless() const {
  if (name_ != "docker") return geteuid() != 0;
  return contains(ask({"info", "--format={{.SecurityOptions}}"}).out, "rootless");
}

ExitStatus Engine::run(ContainerPlan plan, const Descriptor& output, const Watcher& watcher) const {
  plan.name = "membisect-" + random_name();
  // A rootless engine's root is the caller.
  const bool maps_root = is_rootless();
  plan.user = maps_root ? "0:0" : fmt::format("{}:{}", geteuid(), getegid());
  if (!maps_root) plan.groups = other_groups();
  std::error_code absent;
  const auto shared = static_cast<Bytes>(fs::space("/dev/shm", absent).capacity);
  plan.shared_memory = std::max(shared, 1024 * mib);
  // Apptainer's containers are plain descendants; the others' belong to a daemon or a monitor.
  const bool is_apart = name_ != "apptainer";
  const auto remove = [&] {
    const CleaningUp cleaning;
    if (is_apart) std::ignore = ask({"rm", "--force", plan.name});
  };
  try {
    const ExitStatus status = run_watched({.arguments = run_arguments(name_, plan),
                                           .offspring = is_apart ? Offspring::trusted : Offspring::ended},
                                          output, output, watcher);
    if (!status.succeeded()) remove();
    return status;
  } catch (const Interrupted&) {
    remove();
    throw;
  }
}

}  // namespace membisect
