#include "harness/util/installation.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "harness/util/files.hpp"
#include "model/errors.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

fs::path support_folder() { return own_root() / "lib" / "membisect"; }

}  // namespace

fs::path own_root() {
  static const fs::path root = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  return root;
}

fs::path support_file(std::string_view name) {
  fs::path path = support_folder() / name;
  if (!fs::exists(path)) {
    throw Failure(
        fmt::format("{} is missing; keep lib/ beside bin/, or install membisect again", path.string()));
  }
  return path;
}

std::optional<fs::path> find_in_path(const std::string& name, std::string_view folders) {
  for (const std::string_view folder : split(folders, ':')) {
    const fs::path path = fs::path(folder) / name;
    std::error_code unreadable;
    if (fs::is_regular_file(path, unreadable) && access(path.c_str(), X_OK) == 0) return fs::absolute(path);
  }
  return std::nullopt;
}

std::optional<fs::path> find_tool(const std::string& name) {
  if (auto own = find_in_path(name, environment_variable("PATH"))) return own;
  // pip puts a wheel's dependencies in the same bin/, which need not be on PATH.
  for (const fs::path& bundled : {support_folder() / name, own_root() / "bin" / name}) {
    if (fs::exists(bundled)) return bundled;
  }
  return std::nullopt;
}

std::optional<fs::path> certificates_file() {
  for (const std::string& file :
       {environment_variable("SSL_CERT_FILE"), std::string("/etc/ssl/certs/ca-certificates.crt"),
        std::string("/etc/pki/tls/certs/ca-bundle.crt"), std::string("/etc/ssl/ca-bundle.pem")}) {
    if (access(file.c_str(), R_OK) == 0) return file;
  }
  return std::nullopt;
}

fs::path cache_folder() {
  fs::path folder = expand_home(environment_variable("MEMBISECT_CACHE"));
  if (folder.empty()) {
    const std::string shared = environment_variable("XDG_CACHE_HOME");
    if (shared.empty() && environment_variable("HOME").empty()) {
      throw UsageError("HOME is not set; set MEMBISECT_CACHE to a folder for the built environments");
    }
    folder = (shared.empty() ? expand_home("~/.cache") : fs::path(shared)) / "membisect";
  }
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw Failure(
        fmt::format("cannot create the cache {} ({}); set MEMBISECT_CACHE to a folder that you can write to",
                    folder.string(), error.message()));
  }
  return fs::canonical(folder);
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace membisect
