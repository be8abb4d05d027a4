#include "cli/commands.hpp"
#include "cli/session.hpp"
#include "harness/config/first_config.hpp"

namespace membisect {

int init_command(const Arguments& arguments) {
  const fs::path file = "membisect.toml";
  if (fs::exists(fs::symlink_status(file)))
    throw UsageError("there is a membisect.toml here already; edit it, or move it away first");
  write_file(file, first_config_for(fs::current_path(), arguments.command));
  print("Wrote membisect.toml. To see whether memory grows here:\n\n    membisect run current --steps 200\n");
  return exit_code::answered;
}

}  // namespace membisect
