#pragma once

#include "model/environment.hpp"
#include "model/finding.hpp"
#include "workloads/sketch/sketch.hpp"

namespace membisect::recording {

struct Gauge {
  Metric metric = Metric::cpu_tensors;
  bool is_peak = true;  // else the growth over the later half of the steps
  Number steps = 1;
  Bytes limit = 0;
};

/// repro.cpp and its CMakeLists.txt, by name.
Settings cpp_project_of(const Sketch& sketch, const Gauge& gauge);

}  // namespace membisect::recording
