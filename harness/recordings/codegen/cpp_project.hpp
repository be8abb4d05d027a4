#pragma once

#include "harness/recordings/codegen/generated_program.hpp"
#include "model/environment.hpp"
#include "model/finding.hpp"

namespace membisect::recording {

struct ReproMetric {
  Metric metric = Metric::cpu_tensors;
  bool is_peak = true;  // else the growth over the later half of the steps
  Number steps = 1;
  Bytes limit = 0;
};

/// repro.cpp and its CMakeLists.txt, by name.
StringMap cpp_project_of(const GeneratedProgram& generated, const ReproMetric& gauge);

}  // namespace membisect::recording
