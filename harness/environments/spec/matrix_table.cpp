#include "harness/environments/spec/matrix_table.hpp"

#include <charconv>

namespace membisect {
namespace {

/// One value stands for a list of one.
std::vector<std::string> choices_in(const TomlReader& reader, const toml::node& node,
                                    const std::string& key) {
  std::vector<std::string> values =
      node.is_array() ? reader.texts(node, key) : std::vector{reader.text(node, key)};
  if (values.empty()) reader.fail(node, fmt::format("'{}' is empty; give it a value, or remove it", key));
  for (const std::string& value : values) {
    if (std::ranges::count(values, value) > 1)
      reader.fail(node, fmt::format("'{}' has '{}' twice; remove one", key, value));
  }
  return values;
}

/// `var.batch = [...]` may have been written without quotes, which makes it a table.
void add_lists(const TomlReader& reader, const toml::table& entries, const std::string& prefix,
               MatrixTable::Lists& lists) {
  for (const auto& [key, node] : entries) {
    const std::string name = prefix + std::string(key);
    if (node.is_table()) {
      add_lists(reader, *node.as_table(), name + ".", lists);
    } else {
      lists[name] = choices_in(reader, node, name);
    }
  }
}

std::optional<double> parse_percentage(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const bool is_valid =
      error == std::errc{} && trimmed({end, text.data() + text.size()}) == "%" && number < 1e4;
  return is_valid ? std::optional(number / 100) : std::nullopt;
}

std::optional<double> amount_at(const TomlReader& reader, const toml::table& entries, const char* key,
                                std::optional<double> (*parse)(std::string_view), const char* example) {
  const toml::node* node = entries.get(key);
  if (node == nullptr) return std::nullopt;
  const auto amount = node->is_string() || node->is_integer() ? parse(reader.text(*node, key)) : std::nullopt;
  if (!amount || *amount <= 0)
    reader.fail(*node, fmt::format(R"(write '{0}' like {0} = "{1}")", key, example));
  return amount;
}

}  // namespace

MatrixTable read_matrix(const TomlReader& reader, const toml::table& entries) {
  reader.allow_keys(
      entries,
      {"workloads", "envs", "axes", "exclude", "labels", "steps", "duration", "timeout", "tolerance"},
      "[matrix]");
  MatrixTable matrix{.duration = amount_at(reader, entries, "duration", parse_duration, "10m"),
                     .timeout = amount_at(reader, entries, "timeout", parse_duration, "2h"),
                     .tolerance = amount_at(reader, entries, "tolerance", parse_percentage, "5%")};
  matrix.places[""] = reader.place(entries.source());
  for (const auto& [name, node] : entries) {
    const std::string key(name);
    matrix.places[key] = reader.place(node.source());
    if (key == "workloads") matrix.workloads = choices_in(reader, node, key);
    if (key == "envs") matrix.envs = choices_in(reader, node, key);
    if (key == "axes") add_lists(reader, reader.table(node, "matrix.axes"), "", matrix.axes);
    if (key == "labels") add_lists(reader, reader.table(node, "matrix.labels"), "", matrix.labels);
    if (key == "steps") {
      matrix.steps = node.value_exact<std::int64_t>();
      if (matrix.steps.value_or(0) <= 0) reader.fail(node, "write 'steps' like steps = 200");
    }
    if (key != "exclude") continue;
    if (!node.is_array() || !(node.is_array_of_tables() || node.as_array()->empty()))
      reader.fail(node, R"(write 'exclude' like exclude = [{ workload = "train", env = "cpu" }])");
    for (const toml::node& item : *node.as_array()) {
      MatrixTable::Exclusion exclusion{.place = reader.place(item.source())};
      add_lists(reader, *item.as_table(), "", exclusion.values);
      matrix.exclusions.push_back(exclusion);
    }
  }
  return matrix;
}

}  // namespace membisect
