#pragma once

#include <string>
#include <vector>

#include "model/results.hpp"

namespace membisect {

constexpr int json_schema = 1;

// A result is stored as the document that --json prints, and every other rendering is made from that, so that
// `membisect report` shows exactly what the run showed.

std::string document_of(const RunResult& result, const std::string& label, const Workload& workload);
std::string document_of(const BisectResult& result, const std::string& good_label,
                        const std::string& bad_label, const Workload& workload);

/// A bisect's document as that of `reduce`, which searches for nothing.
std::string as_reduction(const std::string& document);

struct BundleFacts {
  std::filesystem::path folder;
  std::vector<std::string> repeat;  // the command that gets the result again
  std::optional<ResolvedEnv> good;  // the two sides that are pinned
  ResolvedEnv bad;
  Reproducer reproducer;
  std::vector<std::string> good_launch;  // the reproducer's, with each side's variables filled in
  std::vector<std::string> bad_launch;
};

std::string with_bundle(const std::string& document, const BundleFacts& facts);

/// The document as it is printed, with the id and time that the store gave it.
std::string stamped_document(const std::string& document, std::int64_t id, const std::string& created);

/// One document that lists stamped ones in brief.
std::string listing_document(const std::vector<std::string>& documents);

/// What an ENV means.
std::string document_of(const ResolvedEnv& environment, const std::string& label);

std::string document_of(const std::vector<Check>& checks);

}  // namespace membisect
