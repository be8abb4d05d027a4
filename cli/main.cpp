#include <cstdio>

#include "cli/commands.hpp"
#include "harness/system/interrupt.hpp"
#include "model/errors.hpp"
#include "reports/text_report.hpp"

namespace membisect {
namespace {

int dispatch(const std::vector<std::string>& words) {
  const auto arguments = parse_arguments(words);
  if (!arguments) return exit_code::answered;
  catch_interrupts();
  constexpr std::array commands{bisect_command, run_command,      report_command,    env_show_command,
                                doctor_command, record_command,   inspect_command,   matrix_command,
                                reduce_command, env_list_command, env_prune_command, init_command};
  return commands.at(static_cast<std::size_t>(arguments->subcommand))(*arguments);
}

int complain(const char* message, int code) {
  std::fprintf(stderr, "membisect: %s\n", printable(message).c_str());
  return code;
}

}  // namespace
}  // namespace membisect

int main(int count, char** values) {
  using namespace membisect;
  const std::vector<std::string> words(values + 1, values + count);
  const bool for_git = asks_for_git_bisect(words);
  try {
    return dispatch(words);
  } catch (const Interrupted&) {
    return complain("interrupted; finished trials are stored, and the same command carries on",
                    exit_code::interrupted);
  } catch (const UsageError& error) {
    return complain(error.what(), for_git ? exit_code::stop_git_bisect : exit_code::usage);
  } catch (const std::exception& error) {
    return complain(error.what(), for_git ? exit_code::stop_git_bisect : exit_code::failure);
  }
}
