#include "harness/environments/install/downloads.hpp"

#include <toml++/toml.h>

#include "harness/environments/install/package_index.hpp"

namespace membisect {

std::optional<std::map<std::string, Bytes>> downloads_for(ResolvedEnv environment, Uv& uv) {
  std::map<std::string, Bytes> files;
  const auto add = [&](const std::string& url, std::optional<Bytes> size) {
    if (!size) size = size_at(url);
    files[url] = size.value_or(0);
    return size.has_value();
  };
  for (const CondaPackage& package : environment.conda) {
    if (environment.python.empty() && !add(package.url, std::nullopt)) return std::nullopt;
  }
  std::erase_if(environment.pip, [](const auto& entry) { return !entry.second.link_source.empty(); });
  if (environment.pip.empty()) return files;
  const auto listing = uv.list_files(environment);
  if (!listing) return std::nullopt;
  const toml::table pylock = toml::parse(*listing);
  for (std::size_t at = 0; const auto package = pylock["packages"][at]; ++at) {
    auto file = package["wheels"][0];
    if (!file) file = package[package["sdist"] ? "sdist" : "archive"];
    if (!add(file["url"].value_or(file["path"].value_or(std::string())), file["size"].value<Bytes>()))
      return std::nullopt;
  }
  return files;
}

}  // namespace membisect
