#include "model/description.hpp"

#include <fmt/format.h>

#include "model/text.hpp"

namespace membisect {

std::vector<std::string> gaps_in(const Description& description) {
  std::vector<std::string> gaps;
  if (description.python.empty()) gaps.emplace_back("python");
  const bool may_have_gpu = description.can_use_gpu && value_in(description.gpu, "gpus") != "0";
  for (const char* factor : {"gpu", "gpus", "driver", "cuda"}) {
    if (may_have_gpu && !description.gpu.contains(factor)) gaps.emplace_back(factor);
  }
  if (!description.lists_all_packages) gaps.emplace_back("other packages");
  return gaps;
}

std::string summary_of(const Description& description) {
  std::vector<std::string> said;
  if (!description.python.empty()) said.push_back("python " + description.python);
  for (const char* factor : {"gpu", "gpus", "driver", "cuda"}) {
    if (description.gpu.contains(factor)) said.push_back(factor + (" " + description.gpu.at(factor)));
  }
  said.push_back(counted(std::ssize(description.packages), "package"));
  const std::vector<std::string> missing = gaps_in(description);
  return fmt::format("{} ({}) gives {}{}{}", description.file, join(description.formats), join(said),
                     missing.empty() ? "" : "; it does not give ", join(missing));
}

}  // namespace membisect
