#pragma once

#include "cli/options.hpp"
#include "harness/trials/harness.hpp"

namespace membisect {

struct Bundled {
  StoredResult stored;
  bool has_verified_reproducer = false;
};

/// Stores the document and, if there is something to show, reduces that and writes its bundle. The result and
/// the best reproducer so far are on disk all the while.
Bundled store_with_bundle(const std::string& document, const BisectResult& result,
                          const std::vector<std::string>& repeat, const BundleOptions& arguments,
                          Harness& harness, Store& store, Progress& progress);

}  // namespace membisect
