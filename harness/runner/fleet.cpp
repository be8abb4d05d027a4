#include "harness/runner/fleet.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/virtual_gpu/profiles.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

std::string identity_of(const Runner& runner, const Survey& survey) {
  std::vector<std::string> parts{survey.origin.platform,
                                 survey.data_stamp,
                                 runner.shares_files() ? "shared" : "sent",
                                 runner.container,
                                 runner.image,
                                 runner.setup,
                                 join(runner.container_options),
                                 join(runner.exclude)};
  if (runner.kind == RunnerKind::slurm)
    parts.insert(parts.end(), {runner.name, runner.partition, join(runner.sbatch_options)});
  return join(parts, "\n");
}

/// A survey of nodes waits in the queue, so it is made only of those that an ENV may mean.
bool may_be_wanted(const NodeClass& nodes, const std::vector<EnvSpec>& specs) {
  return std::ranges::any_of(specs, [&](const EnvSpec& spec) {
    const std::string gpu = value_in(spec.gpu, "gpu");
    std::string type = lowercase(nodes.gpu);
    std::ranges::replace(type, '_', '-');
    const std::string short_name = short_name_of(gpu);
    return !spec.gpu.empty() && (gpu.empty() || type == "gpu" || may_mean(gpu, type) ||
                                 contains(type, short_name.substr(0, short_name.find('-'))));
  });
}

}  // namespace

std::vector<Runner> choose_runners(std::vector<Runner> configured, const std::string& name) {
  const bool has_local = std::ranges::count(configured, RunnerKind::local, &Runner::kind) > 0;
  if ((!has_local || name == "local") && std::ranges::count(configured, "local", &Runner::name) == 0)
    configured.push_back({.is_fallback = true});
  if (name.empty()) return configured;
  std::vector<std::string> names;
  for (const Runner& runner : configured) {
    if (names.emplace_back(runner.name) == name) return {runner};
  }
  throw UsageError(
      fmt::format("--runner {0}: membisect.toml has no [runner.{0}]; {1}", name, suggest(name, names)));
}

Fleet::Fleet(std::vector<Runner> runners, const Workload& workload, const fs::path& state, Progress& progress,
             std::shared_ptr<Surveys> surveys)
    : runners_(std::move(runners)),
      workload_(workload),
      progress_(progress),
      dispatcher_(runners_, workload, state, progress),
      surveys_(std::move(surveys)) {}

JobResult Fleet::ask(const Job& job, const std::vector<Site>& sites) {
  JobResult result;
  const std::string purpose =
      fmt::format("{} {} {}", static_cast<int>(job.task), job.image, software_digest(job.lock));
  dispatcher_.run({{job, sites, purpose, [&](Delivery& delivery) {
                      result = std::move(delivery.result);
                      return true;
                    }}});
  return result;
}

Survey Fleet::survey(const Runner& runner) {
  Job job{.task = Task::survey, .label = "the survey", .workload = workload_};
  // Those are sent, and are stamped as the files that a trial reads.
  std::erase_if(job.workload.data, [&](const fs::path& data) {
    return !runner.shares_files() && is_within(data, workload_.folder) && fs::exists(data);
  });
  std::string question = runner.name;
  for (const fs::path& data : job.workload.data) question += '\0' + data.string();
  auto& known = surveys_->runners;
  try {
    if (!known.contains(question)) known.emplace(question, ask(job, {{runner}}).survey);
  } catch (const Unreachable& error) {
    known.emplace(question, error);
  }
  if (const auto* error = std::get_if<Unreachable>(&known.at(question))) throw Unreachable(*error);
  return std::get<Survey>(known.at(question));
}

std::string Fleet::lack_of(const Runner& runner, const Survey& survey, bool needs_engine) {
  if (runner.kind == RunnerKind::slurm && !survey.has_slurm)
    return "sbatch is not on PATH; name the login node with 'host', or load Slurm in 'setup'";
  if (!survey.missing_data.empty())
    return fmt::format("the workload's data {} does not exist there; check the path", survey.missing_data);
  if (needs_engine && runner.container == "none")
    return R"(an image is asked for; remove container = "none")";
  if (runner.kind != RunnerKind::slurm && survey.engine.empty() &&
      (needs_engine || runner.always_uses_containers())) {
    return fmt::format(
        "{} is not on PATH; install it",
        runner.container.empty() ? "an image needs podman, docker or apptainer, which" : runner.container);
  }
  return "";
}

void Fleet::add_sites(const Runner& runner, const Survey& survey, const std::vector<EnvSpec>& specs) {
  const bool is_slurm = runner.kind == RunnerKind::slurm;
  const std::string identity = identity_of(runner, survey);
  sites_.push_back({runner, is_slurm ? Machine{} : survey.machine, {}, identity});
  for (const NodeClass& nodes : runner.nodes.empty() ? survey.nodes : runner.nodes) {
    if (nodes.is_virtual && !find_gpu_profile(nodes.gpu))
      throw UsageError(fmt::format("runner {}: there is no virtual GPU '{}'; membisect doctor lists them",
                                   runner.name, nodes.gpu));
    if (nodes.is_virtual || !nodes.driver.empty() || may_be_wanted(nodes, specs)) {
      sites_.push_back(
          {runner, machine_of(nodes), nodes,
           is_slurm ? join({identity, nodes.partition, nodes.constraint, nodes.gres}) : identity});
    }
  }
}

void Fleet::survey_nodes() {
  std::vector<Order> orders;
  for (Site& site : sites_) {
    if (site.nodes.gpu.empty() || site.nodes.is_virtual || !site.nodes.driver.empty()) continue;
    const std::string question = site.identity + site.nodes.gpu + std::to_string(site.nodes.gpus);
    if (surveys_->nodes.contains(question)) {
      site.machine = surveys_->nodes.at(question);
      continue;
    }
    progress_.note(
        fmt::format("{}: a short job asks the {} nodes for their card and driver; give 'driver' in "
                    "[[runner.{}.nodes]] to spare it",
                    site.runner.name, site.nodes.gpu, site.runner.name));
    orders.push_back({{.task = Task::survey, .label = "the survey"},
                      {site},
                      site.identity,
                      [this, &site, question](Delivery& delivery) {
                        site.machine = delivery.result.survey.machine;
                        auto& cards = site.machine.cards;
                        if (!cards.empty())
                          cards.resize(static_cast<std::size_t>(site.nodes.gpus), RealCard(cards[0]));
                        surveys_->nodes[question] = site.machine;
                        return true;
                      }});
  }
  dispatcher_.run(orders);
}

std::vector<Site> Fleet::survey(const std::vector<EnvSpec>& specs) {
  const bool needs_engine =
      std::ranges::any_of(specs, [](const EnvSpec& spec) { return !spec.image.empty(); });
  std::string first_lack;
  for (const Runner& runner : runners_) {
    std::string lack;
    try {
      const Survey found = survey(runner);
      lack = lack_of(runner, found, needs_engine);
      if (lack.empty()) add_sites(runner, found, specs);
    } catch (const Unreachable& error) {
      if (!silence_) silence_ = error;
      lack = "it cannot be reached";
    }
    if (!lack.empty() && first_lack.empty())
      first_lack = runner.is_fallback ? lack : fmt::format("runner {}: {}", runner.name, lack);
    if (!lack.empty() && !runner.is_fallback && runners_.size() > 1)
      progress_.note(fmt::format("runner {} is passed over: {}", runner.name, lack));
  }
  // This machine is no substitute for a runner that is merely down.
  if (silence_ && (sites_.empty() || sites_[0].runner.is_fallback)) throw Unreachable(*silence_);
  if (sites_.empty()) throw UsageError(first_lack);
  survey_nodes();
  return sites_;
}

const JobResult& Fleet::read_image(const std::string& image, const Site& site) {
  if (!images_.contains(image)) {
    progress_.activity("reading " + image);
    images_[image] =
        ask({.task = Task::read_image, .label = image, .image = image, .workload = workload_}, {site});
  }
  return images_.at(image);
}

OrUnavailable<Installed> Fleet::installed_in(const std::string& image) {
  const JobResult& read = read_image(image, sites_.at(0));
  if (read.end != JobEnd::done) return Unavailable{read.why};
  return read.installed;
}

std::vector<std::string> Fleet::tags_of(const std::string& repository) {
  if (!tags_.contains(repository)) {
    tags_[repository] = ask({.task = Task::list_tags,
                             .label = "the tags of " + repository,
                             .image = repository,
                             .workload = workload_},
                            {sites_.at(0)})
                            .tags;
  }
  return tags_.at(repository);
}

OrUnavailable<std::string> Fleet::choose_image(Job& job, const Site& site) {
  job.image = job.lock.image.reference.empty() ? site.runner.image : job.lock.image.reference;
  if (job.image.empty()) return "";
  const JobResult& read = read_image(job.image, {site.runner});
  if (read.end != JobEnd::done) return Unavailable{read.why};
  job.image_contents = read.image_contents;
  return read.image_id;
}

}  // namespace membisect
