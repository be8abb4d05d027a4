#include "harness/environments/downloads.hpp"

#include <toml++/toml.h>

#include "harness/environments/package_index.hpp"

namespace membisect {

std::optional<std::map<std::string, Bytes>> downloads_for(Lock lock, Uv& uv) {
  std::map<std::string, Bytes> files;
  const auto add = [&](const std::string& url, std::optional<Bytes> size) {
    if (!size) size = size_at(url);
    files[url] = size.value_or(0);
    return size.has_value();
  };
  for (const CondaPackage& package : lock.conda) {
    if (lock.python.empty() && !add(package.url, std::nullopt)) return std::nullopt;
  }
  std::erase_if(lock.pip, [](const auto& entry) { return !entry.second.donor.empty(); });
  if (lock.pip.empty()) return files;
  const auto listing = uv.list_files(lock);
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
