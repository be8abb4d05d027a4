#pragma once

#include "reports/bundle/privacy.hpp"
#include "reports/json_report.hpp"

namespace membisect {

/// The recipe for an image of an environment.
using Recipe = std::string (*)(const ResolvedEnv&);

/// A bundle's files by name. `document` is stamped, and has been given the facts.
StringMap bundle_files(const std::string& document, const BundleFacts& facts, Recipe recipe,
                       const Scrubber& scrub);

/// Whether a bundle may have a file of that name.
bool is_bundle_file(const std::string& name);

/// The bytes of a zip archive that unpacks into `folder`.
std::string zipped(const StringMap& files, const std::string& folder);

/// ISSUE.md, from such a document.
std::string issue_of(const std::string& document);

/// report.html, from any stamped document.
std::string html_of(const std::string& document);

}  // namespace membisect
