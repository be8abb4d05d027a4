#include "cli/commands.hpp"
#include "cli/common.hpp"
#include "harness/environments/spec/first_config.hpp"

namespace membisect {
namespace {

int init_command(const Invocation& arguments) {
  const fs::path file = "membisect.toml";
  if (fs::exists(fs::symlink_status(file)))
    throw UsageError("there is a membisect.toml here already; edit it, or move it away first");
  write_file(file, first_config_for(fs::current_path(), arguments.command));
  print("Wrote membisect.toml. To see whether memory grows here:\n\n    membisect run current --steps 200\n");
  return exit_code::answered;
}

}  // namespace

void add_init_command(CLI::App& app, Action& chosen) {
  bind_command(*app.add_subcommand("init", "Write a first membisect.toml, for the command after --"), chosen,
               init_command);
}

}  // namespace membisect
