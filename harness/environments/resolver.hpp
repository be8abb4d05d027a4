#pragma once

#include <map>
#include <string>
#include <vector>

#include "harness/environments/cuda_stack.hpp"
#include "harness/environments/recreator.hpp"

namespace membisect {

/// Decides what is in each environment of one command: its ends, and those that the search asks for between
/// them.
class Resolver {
 public:
  Resolver(Uv& uv, Pythons& pythons, const Workload& workload, const fs::path& scratch, Progress& progress);

  /// Makes that the base of every ENV. It need not be on this machine.
  void build_on(Installed base) { common_base_ = std::move(base); }

  void add_roots(const std::set<std::string>& factors) { roots_.insert(factors.begin(), factors.end()); }

  /// One lock for each ENV. Those that name no Python get the same one, on which all of them resolve.
  std::vector<Lock> resolve_ends(const std::vector<EnvSpec>& specs);

  OrUnavailable<Lock> resolve(const Request& request);

  /// The values of a factor that lie strictly between two, in order from `from` to `to`.
  std::vector<std::string> values_between(const std::string& factor, const std::string& from,
                                          const std::string& to);

  /// The packages that an end names, or that one of the user's environments holds for their own sake.
  [[nodiscard]] const std::set<std::string>& roots() const { return roots_; }

 private:
  struct End {
    EnvSpec spec;
    std::optional<Lock> base;
    std::vector<std::string> departures;  // from the file that describes it
  };

  End prepare(const EnvSpec& spec);
  std::vector<std::string> pythons_for(const std::vector<End>& ends);
  void recreate_bases(std::vector<End>& ends, const std::string& python);
  void complete_from(const Lock& other, End& end);
  void follow_description(End& end, Lock& lock);
  void choose_torch_build(End& end, const std::string& python);
  void remember(const Point& software, const Lock& lock);
  OrUnavailable<Lock> on_gpu(Lock lock, const Settings& factors, const std::set<std::string>& libraries);
  OrUnavailable<Lock> resolve_end(const End& end, const std::string& python);
  OrUnavailable<Lock> solve_holding(const Request& request, const Wish& on_top);
  void add_to_wish(Wish& wish, const std::string& factor, const std::string& value,
                   const std::string& specifier) const;
  void require_releases(const EnvSpec& spec, const std::optional<Lock>& base);
  const std::vector<std::string>& listed(const std::string& factor, Installer installer);

  Uv& uv_;
  Pythons& pythons_;
  std::vector<std::string> requirements_;
  std::optional<Installed> common_base_;
  Solver solver_;
  CudaStack cuda_stack_;
  Recreator recreator_;
  Progress& progress_;
  std::map<std::string, Point> nvidia_wheels_;  // that each release of torch came with
  std::string common_cuda_;                     // when all ends have it
  std::set<std::string> roots_;
  std::map<std::string, std::string> extras_;
  std::map<Point, Lock> resolved_;  // by the software's point
  std::map<std::pair<std::string, Installer>, std::vector<std::string>> listed_;
};

}  // namespace membisect
