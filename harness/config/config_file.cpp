#include "harness/config/config_file.hpp"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>

#include "harness/config/env_text.hpp"
#include "harness/config/requirements_file.hpp"
#include "harness/system/files.hpp"
#include "model/errors.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

class Reader {
 public:
  explicit Reader(const fs::path& file)
      : shown_(file.string()), folder_(fs::canonical(fs::absolute(file).parent_path())) {
    config_.file = file;
  }

  Config read(const toml::table& root) {
    allow_keys(root, {"workload", "env", "runner", "matrix"}, "the file");
    if (const toml::node* all = root.get("env")) {
      for (const auto& [name, node] : table(*all, "env")) read_environment(std::string(name), node);
    }
    if (const toml::node* all = root.get("workload")) {
      for (const auto& [name, node] : table(*all, "workload")) read_workload(std::string(name), node);
    }
    return config_;
  }

 private:
  [[nodiscard]] std::string place(const toml::source_region& source) const {
    return fmt::format("{}:{}", shown_, source.begin.line);
  }

  [[noreturn]] void fail(const toml::node& node, const std::string& message) const {
    throw UsageError(fmt::format("{}: {}", place(node.source()), message));
  }

  void allow_keys(const toml::table& entries, const std::vector<std::string>& known,
                  const std::string& where) const {
    for (const auto& [key, node] : entries) {
      if (std::ranges::find(known, key.str()) != known.end()) continue;
      throw UsageError(fmt::format("{}: unknown key '{}' in {}; {}", place(key.source()), key.str(), where,
                                   suggest(key.str(), known)));
    }
  }

  [[nodiscard]] const toml::table& table(const toml::node& node, const std::string& name) const {
    if (!node.is_table())
      fail(node, fmt::format("'{0}' must be a table; write [{0}] with its keys below", name));
    return *node.as_table();
  }

  /// Never a float: TOML reads 3.10 as 3.1.
  [[nodiscard]] std::string text(const toml::node& node, std::string_view key) const {
    if (const auto* value = node.as_string()) return value->get();
    if (const auto* value = node.as_integer()) return std::to_string(value->get());
    fail(node, fmt::format("'{}' must be a string; put its value in quotes", key));
  }

  [[nodiscard]] std::vector<std::string> texts(const toml::node& node, std::string_view key) const {
    if (!node.is_array()) fail(node, fmt::format(R"('{0}' must be a list; write {0} = ["...", "..."])", key));
    std::vector<std::string> values;
    for (const toml::node& item : *node.as_array()) values.push_back(text(item, key));
    return values;
  }

  /// The entries of a table in which `zope.interface = "7"` may have been written without quotes.
  void for_each_entry(const toml::table& entries, const std::string& prefix, const auto& visit) const {
    for (const auto& [key, node] : entries) {
      const std::string name = prefix + std::string(key);
      if (node.is_table()) {
        for_each_entry(*node.as_table(), name + ".", visit);
      } else {
        visit(name, text(node, name), place(node.source()));
      }
    }
  }

  void read_environment(const std::string& name, const toml::node& node) {
    const toml::table& entries = table(node, "env." + name);
    std::vector<std::string> known{"pip", "conda", "env", "var"};
    known.insert(known.end(), plain_env_keys().begin(), plain_env_keys().end());
    allow_keys(entries, known, "[env." + name + "]");
    EnvSpec spec{.label = name};
    for (const char* group : {"conda", "pip", "env", "var"}) {
      const toml::node* members = entries.get(group);
      if (members == nullptr) continue;
      const std::string kind = group;
      for_each_entry(table(*members, fmt::format("env.{}.{}", name, kind)), "",
                     [&](const std::string& key, const std::string& value, const std::string& where) {
                       if (kind == "env" || kind == "var")
                         return set_key(spec, fmt::format("{}.{}", kind, key), value, where);
                       add_package(spec, key, value, kind == "pip" ? Installer::pip : Installer::conda,
                                   where);
                     });
    }
    for (const std::string& key : plain_env_keys()) {
      const toml::node* value = entries.get(key);
      if (value == nullptr) continue;
      if (const std::string why = unsupported_key(key); !why.empty()) {
        config_.unusable_environments.emplace(name, fmt::format("{}: {}", place(value->source()), why));
      } else {
        set_key(spec, key, text(*value, key), place(value->source()));
      }
    }
    config_.environments[name] = spec;
  }

  void read_workload(const std::string& name, const toml::node& node) {
    const toml::table& entries = table(node, "workload." + name);
    allow_keys(entries, {"command", "requirements", "data", "default"}, "[workload." + name + "]");
    Workload workload{.folder = folder_};
    if (const toml::node* command = entries.get("command")) workload.command = texts(*command, "command");
    if (workload.command.empty()) {
      fail(node,
           fmt::format(R"([workload.{}] has no command; add one, such as command = ["python", "train.py"])",
                       name));
    }
    if (const toml::node* wanted = entries.get("requirements")) {
      const auto lines = wanted->is_string() ? std::vector{"-r " + text(*wanted, "requirements")}
                                             : texts(*wanted, "requirements");
      for (const std::string& line : lines)
        add_requirement(workload.requirements, line, folder_, place(wanted->source()));
    }
    if (const toml::node* data = entries.get("data")) {
      for (const std::string& path : texts(*data, "data"))
        workload.data.push_back(folder_ / expand_home(path));
    }
    if (const toml::node* is_default = entries.get("default")) {
      if (!is_default->is_boolean()) fail(*is_default, "'default' must be true or false, without quotes");
      if (is_default->value_or(false)) {
        if (!config_.default_workload.empty()) {
          fail(*is_default, fmt::format("'{}' is the default workload already; keep one default",
                                        config_.default_workload));
        }
        config_.default_workload = name;
      }
    }
    config_.workloads[name] = workload;
  }

  std::string shown_;
  fs::path folder_;
  Config config_;
};

}  // namespace

Config read_config(const fs::path& file) {
  const auto text = read_text_file(file);
  if (!text) throw UsageError(fmt::format("cannot read the configuration {}; check the path", file.string()));
  try {
    return Reader(file).read(toml::parse(*text));
  } catch (const toml::parse_error& error) {
    throw UsageError(fmt::format("{}:{}:{}: this is not valid TOML ({}); correct that line", file.string(),
                                 error.source().begin.line, error.source().begin.column,
                                 error.description()));
  }
}

Config find_config(const fs::path& folder) {
  for (fs::path at = folder;; at = at.parent_path()) {
    if (fs::exists(at / "membisect.toml"))
      return read_config((at / "membisect.toml").lexically_proximate(fs::current_path()));
    if (at == at.parent_path()) return {};
  }
}

}  // namespace membisect
