#include "harness/probe/python_objects.hpp"

#include <array>
#include <cstring>

#include "harness/probe/python_api.hpp"
#include "harness/probe/sampler.hpp"
#include "harness/probe/series_file.hpp"

namespace membisect::probe {

bool count_python_objects() {
  static std::array<char, 16384> report;
  static FILE* stream = nullptr;
  if (python.allocator_statistics == nullptr) return false;
  if (stream == nullptr) stream = fmemopen(report.data(), report.size(), "w");
  if (stream == nullptr) return false;
  rewind(stream);
  // With PYTHONMALLOC=malloc there is nothing to report, and malloc has counted the objects.
  if (python.allocator_statistics(stream) == 0) return true;
  fflush(stream);
  const char* objects = strstr(report.data(), "# bytes in allocated blocks");
  const char* arenas = objects == nullptr ? nullptr : strstr(objects, "\nTotal");
  if (arenas != nullptr) set_python_bytes(next_number(objects), next_number(arenas));
  return arenas != nullptr;
}

}  // namespace membisect::probe
