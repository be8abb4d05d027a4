#include "harness/environments/install/built_points.hpp"

#include "harness/environments/install/builder.hpp"
#include "harness/util/ownership.hpp"
#include "model/text.hpp"

namespace membisect {

Point software_in(Point point) {
  std::erase_if(point,
                [](const auto& entry) { return entry.first != "python" && !is_package_factor(entry.first); });
  return point;
}

void note_built_point(const ResolvedEnv& environment, const fs::path& cache) {
  const fs::path file = cache / "points-1" / software_digest(environment);
  if (is_taken(file) || !environment.existing_python.empty() || !is_built(environment, cache)) return;
  std::string lines;
  for (const auto& [factor, value] : software_in(point_of(environment)))
    lines += factor + "\t" + value + "\n";
  std::error_code is_a_file;
  fs::create_directories(file.parent_path(), is_a_file);
  if (!is_a_file) write_file(file, lines);
}

void forget_built_point(const std::string& software_digest, const fs::path& cache) {
  const fs::path file = cache / "points-1" / software_digest;
  if (is_hex_name(software_digest, 32) && is_real_file(file)) fs::remove(file);
}

std::set<Point> points_built_in(const fs::path& cache) {
  std::set<Point> points;
  for (const fs::path& file : children_of(cache / "points-1")) {
    if (!is_hex_name(file.filename().string(), 32)) continue;
    const std::string lines = try_read_file(file).value_or("");
    Point point;
    for (const std::string_view line : split(lines, '\n')) {
      if (const auto fields = split(line, '\t'); fields.size() == 2) point.emplace(fields[0], fields[1]);
    }
    points.insert(std::move(point));
  }
  return points;
}

}  // namespace membisect
