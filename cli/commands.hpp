#pragma once

#include "cli/arguments.hpp"

namespace membisect {

namespace exit_code {
constexpr int answered = 0;
constexpr int growth = 1;
constexpr int usage = 2;
constexpr int failure = 3;
constexpr int cannot_tell = 125;
constexpr int stop_git_bisect = 128;
constexpr int interrupted = 130;
}  // namespace exit_code

int bisect_command(const Arguments& arguments);
int run_command(const Arguments& arguments);
int reduce_command(const Arguments& arguments);
int record_command(const Arguments& arguments);
int matrix_command(const Arguments& arguments);
int inspect_command(const Arguments& arguments);
int report_command(const Arguments& arguments);
int env_show_command(const Arguments& arguments);
int env_list_command(const Arguments& arguments);
int env_prune_command(const Arguments& arguments);
int init_command(const Arguments& arguments);
int doctor_command(const Arguments& arguments);

}  // namespace membisect
