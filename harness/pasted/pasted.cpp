#include "harness/pasted/pasted.hpp"

#include <fmt/format.h>

#include "harness/pasted/readers.hpp"

namespace membisect {

Description read_pasted(const TextFile& file, const Includer& include) {
  Testimony testimony(file.name);
  std::set<std::string> seen{file.name};
  for (std::vector<TextFile> files{file}; !files.empty();) {
    const TextFile next = std::move(files.back());
    files.pop_back();
    std::vector<Passage> passages = passages_in(next.text, next.name);
    for (Passage& passage : passages) {
      const std::size_t length = passage.size();
      take_report_lines(passage, testimony);
      take_conda_lines(passage, testimony);
      take_package_tables(passage, testimony);
      const Company company = passage.size() < length ? Company::other_formats
                              : passages.size() > 1   ? Company::other_passages
                                                      : Company::none;
      for (const std::string& name : read_requirement_lines(passage, company, testimony)) {
        auto included = include(name, next.name);
        if (!included)
          testimony.remark(
              fmt::format("{} is not read, as it is no file in or below the folder of {}", name, file.name));
        if (included && seen.insert(included->name).second) files.push_back(std::move(*included));
      }
    }
  }
  return testimony.conclude();
}

}  // namespace membisect
