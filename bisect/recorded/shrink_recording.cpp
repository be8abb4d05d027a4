#include "bisect/recorded/shrink_recording.hpp"

namespace membisect {

bool shrink_recording(const std::filesystem::path& /*recording*/, const Exhibit& /*exhibit*/,
                      const Symptom& /*symptom*/, Tester& /*tester*/, Seconds /*deadline*/,
                      const std::function<void(const Specimen&)>& /*keep*/) {
  throw NoReproducer("a recording is not reduced; it is in the bundle whole");
}

}  // namespace membisect
