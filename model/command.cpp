#include "model/command.hpp"

namespace membisect {

std::vector<std::string> expand_command(const std::vector<std::string>& command, const EnvVars& vars) {
  std::vector<std::string> expanded = command;
  for (std::string& word : expanded) {
    for (std::size_t open = word.find('{'); open != std::string::npos; open = word.find('{', open)) {
      const std::size_t close = word.find('}', open);
      const auto found =
          close == std::string::npos ? vars.end() : vars.find(word.substr(open + 1, close - open - 1));
      if (found != vars.end()) word.replace(open, close - open + 1, found->second);
      open += found == vars.end() ? 1 : found->second.size();
    }
  }
  return expanded;
}

StringMap placeholders(EnvVars vars, const Point& gpu) {
  if (!gpu.empty()) vars.emplace("gpus", gpu.contains("gpus") ? gpu.at("gpus") : "1");
  return vars;
}

}  // namespace membisect
