#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace membisect {

/// The folder that holds this program's bin/ and lib/.
std::filesystem::path own_root();

/// One of the files installed with the binary: the supervisor, the probe, the agent.
std::filesystem::path support_file(std::string_view name);

/// The first executable of that name in a list of folders such as PATH.
std::optional<std::filesystem::path> find_in_path(const std::string& name, std::string_view folders);

/// A program on the user's PATH, or else one that was installed beside membisect.
std::optional<std::filesystem::path> find_tool(const std::string& name);

/// The authorities that this machine trusts: $SSL_CERT_FILE, or the system's bundle.
std::optional<std::filesystem::path> certificates_file();

/// Where built environments live: $MEMBISECT_CACHE, or membisect in the user's cache folder.
std::filesystem::path cache_folder();

/// The variable's value, or nothing when it is unset.
std::string environment_variable(const char* name);

}  // namespace membisect
