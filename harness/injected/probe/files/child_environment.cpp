#include "harness/injected/probe/files/child_environment.hpp"

#include <alloca.h>
#include <unistd.h>

#include <string_view>

#include "harness/injected/probe/files/copies.hpp"

namespace membisect::probe {
namespace {

/// Each is NAME=VALUE and a null byte. Of the loader's two lists, only membisect's own items are here.
std::array<char, 1 << 15> own_variables;
std::size_t own_count = 0;

std::string_view name_of(const char* variable) { return {variable, strcspn(variable, "=")}; }

bool is_list(const char* variable) {
  return name_of(variable) == "LD_PRELOAD" || name_of(variable) == "LD_LIBRARY_PATH";
}

bool is_own_item(std::string_view item) {
  return item.find("libmembisect_") != std::string_view::npos || item.ends_with("/lib/membisect") ||
         item.ends_with("/virtual-gpu/lib");
}

/// Returns the end of what it wrote, which is `to` for a list with none of ours.
char* write_own_part(const char* variable, char* to) {
  if (!is_list(variable)) return name_of(variable).starts_with("MEMBISECT_") ? stpcpy(to, variable) + 1 : to;
  const std::size_t start = name_of(variable).size() + 1;
  char* end = static_cast<char*>(mempcpy(to, variable, start));
  for (const char* item = variable + start - 1; *item != '\0';) {
    const std::size_t size = strcspn(++item, ":");
    if (is_own_item({item, size})) end = stpcpy(static_cast<char*>(mempcpy(end, item, size)), ":");
    item += size;
  }
  if (end == to + start) return to;
  end[-1] = '\0';
  return end;
}

__attribute__((constructor)) void on_load() { remember_own_variables(); }

}  // namespace

void remember_own_variables() {
  char* end = own_variables.data();
  own_count = 0;
  for (char** variable = environ; is_isolated() && *variable != nullptr; ++variable) {
    if (strlen(*variable) + 2 > static_cast<std::size_t>(own_variables.end() - end)) continue;
    char* const start = end;
    end = write_own_part(*variable, start);
    own_count += end == start ? 0 : 1;
  }
}

long with_own_variables(char* const* variables, Callback<char* const*> start) {
  std::size_t count = 0;
  while (variables != nullptr && variables[count] != nullptr) ++count;
  auto** all = static_cast<char**>(alloca((count + own_count + 1) * sizeof(char*)));
  for (std::size_t at = 0; at < count; ++at) all[at] = variables[at];
  char* own = own_variables.data();
  for (std::size_t done = 0; done < own_count; ++done, own += strlen(own) + 1) {
    std::size_t at = 0;
    while (at < count && name_of(all[at]) != name_of(own)) ++at;
    const std::size_t value = name_of(own).size() + 1;
    if (at == count) {
      all[count++] = own;
    } else if (is_list(own) && strlen(all[at]) >= value && strstr(all[at], own + value) == nullptr) {
      auto* both = static_cast<char*>(alloca(strlen(own) + strlen(all[at]) + 1));
      const char* theirs = all[at] + value;
      stpcpy(stpcpy(stpcpy(both, own), *theirs == '\0' ? "" : ":"), theirs);
      all[at] = both;
    }
  }
  all[count] = nullptr;
  return start(all);
}

}  // namespace membisect::probe
