#include "harness/environments/spec/matrix_cells.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "harness/environments/spec/env_text.hpp"
#include "harness/util/digest.hpp"
#include "harness/util/files.hpp"
#include "model/errors.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

std::vector<std::string> keys_of(const auto& map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto& entry : map) keys.push_back(entry.first);
  return keys;
}

std::string cell_id(const std::string& workload, const std::string& env) {
  std::string id;
  for (const unsigned char letter : (workload + "-" + env).substr(0, 64)) {
    if (std::isalnum(letter) != 0 || letter == '_' || (letter == '.' && !id.empty())) {
      id += static_cast<char>(letter);
    } else if (!id.empty() && !id.ends_with('-')) {
      id += '-';
    }
  }
  return id + (id.empty() || id.ends_with('-') ? "" : "-") + digest(workload + '\0' + env).substr(0, 6);
}

Cell cell_on(const std::string& env, const Config& config) {
  Cell cell{.env = env};
  if (env.empty()) return cell;
  const std::string base(split(env, ',')[0]);
  const bool is_named = config.environments.contains(base);
  const bool is_path = !is_named && contains(base, "/") && !contains(base, "=");
  const bool is_beside_file = !is_named && !base.starts_with('/') && !base.starts_with('~') &&
                              !base.empty() &&
                              (fs::is_directory(config.file.parent_path() / base / "bin") ||
                               fs::is_regular_file(config.file.parent_path() / base));
  try {
    cell.spec = parse_env(is_beside_file ? (config.file.parent_path() / env).string() : env, config,
                          config.matrix->places.at(config.matrix->envs.empty() ? "" : "envs") + ": env");
  } catch (const UsageError& error) {
    if (!is_path && base != "current") throw;
    cell.problem = error.what();
  }
  return cell;
}

void set_axis(Cell& cell, const std::string& axis, const std::string& value, const std::string& place) {
  std::string sign = "=";
  if (is_env_key(axis)) {
    set_key(cell.spec, axis, value, place);
  } else {
    const bool is_conda = axis.starts_with("conda.");
    add_package(cell.spec, axis.substr(is_conda ? axis.find('.') + 1 : 0), value,
                is_conda ? Installer::conda : Installer::as_in_base, place);
    sign = value.find_first_of("=<>!~") == 0 ? "" : "==";
  }
  cell.env += (cell.env.empty() ? "" : ",") + axis + sign + value;
}

/// An exclusion that matches nothing is a slip, and would leave its cells running.
void check_exclusion(const MatrixTable::Exclusion& exclusion, const MatrixTable::Lists& dimensions) {
  if (exclusion.values.empty())
    throw UsageError(exclusion.place + ": an empty exclusion matches all; remove it");
  for (const auto& [key, values] : exclusion.values) {
    if (!dimensions.contains(key)) {
      throw UsageError(fmt::format("{}: the matrix has no axis '{}'; {}", exclusion.place, key,
                                   suggest(key, keys_of(dimensions))));
    }
    for (const std::string& value : values) {
      if (std::ranges::count(dimensions.at(key), value) > 0) continue;
      throw UsageError(fmt::format("{}: the matrix has no {} '{}'; {}", exclusion.place, key, value,
                                   suggest(value, dimensions.at(key))));
    }
  }
}

MatrixTable::Lists dimensions_of(const Config& config) {
  const MatrixTable& matrix = *config.matrix;
  MatrixTable::Lists dimensions = matrix.axes;
  const auto& workloads = dimensions["workload"] =
      matrix.workloads.empty() ? keys_of(config.workloads) : matrix.workloads;
  auto& envs = dimensions["env"] = matrix.envs;
  if (envs.empty()) envs = matrix.axes.empty() ? keys_of(config.environments) : std::vector{std::string()};
  if (config.workloads.empty() || envs.empty()) {
    throw UsageError(fmt::format("{}: the matrix has no {}", matrix.places.at(""),
                                 envs.empty() ? R"(environment; add envs = ["..."] or axes)"
                                              : "workload; add a [workload.NAME] with its command"));
  }
  if (matrix.axes.contains("workload") || matrix.axes.contains("env"))
    throw UsageError(matrix.places.at("axes") +
                     ": list those as 'workloads' and 'envs' of [matrix], not as axes");
  for (const std::string& name : workloads) {
    if (config.workloads.contains(name)) continue;
    throw UsageError(fmt::format("{}: there is no [workload.{}]; {}", matrix.places.at("workloads"), name,
                                 suggest(name, keys_of(config.workloads))));
  }
  for (const auto& exclusion : matrix.exclusions) check_exclusion(exclusion, dimensions);
  return dimensions;
}

}  // namespace

std::vector<Cell> cells_of(const Config& config) {
  if (!config.matrix) {
    throw UsageError(fmt::format(R"({}; add [matrix] with workloads = ["..."] and envs = ["..."])",
                                 config.file.empty() ? "there is no membisect.toml at or above this folder"
                                                     : config.file.string() + " has no matrix"));
  }
  const MatrixTable& matrix = *config.matrix;
  const MatrixTable::Lists dimensions = dimensions_of(config);
  std::vector<std::pair<Cell, StringMap>> columns;
  for (const std::string& env : dimensions.at("env"))
    columns.push_back({cell_on(env, config), {{"env", env}}});
  for (const auto& [axis, values] : matrix.axes) {
    for (const auto& column : std::exchange(columns, {})) {
      for (const std::string& value : values) {
        auto& [cell, chosen] = columns.emplace_back(column);
        set_axis(cell, axis, chosen[axis] = value, matrix.places.at("axes"));
      }
    }
  }
  std::vector<Cell> cells;
  for (const std::string& workload : dimensions.at("workload")) {
    for (auto column : columns) {
      Cell& cell = column.first;
      cell.workload = column.second["workload"] = workload;
      const auto matches = [&](const auto& entry) {
        return std::ranges::count(entry.second, column.second.at(entry.first)) > 0;
      };
      if (std::ranges::any_of(matrix.exclusions, [&](const auto& exclusion) {
            return std::ranges::all_of(exclusion.values, matches);
          }))
        continue;
      cell.spec.label = cell.env;
      cell.id = cell_id(workload, cell.env);
      if (std::ranges::count(cells, cell.id, &Cell::id) == 0) cells.push_back(cell);
    }
  }
  if (cells.empty())
    throw UsageError(matrix.places.at("exclude") + ": every cell is excluded; remove an exclusion");
  return cells;
}

}  // namespace membisect
