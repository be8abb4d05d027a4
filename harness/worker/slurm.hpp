#pragma once

#include "harness/worker/job_folder.hpp"

namespace membisect {

/// On a login node: submits the job unless it has been, and waits for it. What needs no node is done here.
JobResult attend_on_slurm(const Job& job, Progress& progress);

/// Returns when it has left the queue.
void cancel_on_slurm(const Job& job, const JobFolder& folder);

std::vector<std::string> sbatch_arguments(const Job& job, const fs::path& folder);

/// The kinds of GPU node in lines of `partition|gres|features`, those of the default partition first.
std::vector<NodeClass> node_classes_in(std::string_view listing);

}  // namespace membisect
