#include "tests/fuzz/snapshot_exercise.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  try {
    membisect::snapshot::exercise({bytes, size});
  } catch (const membisect::snapshot::Refused&) {
  }
  return 0;
}
