#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/session.hpp"
#include "model/errors.hpp"
#include "reports/json_report.hpp"
#include "reports/text_report.hpp"

namespace membisect {

int report_command(const Arguments& arguments) {
  const auto results =
      Store::exists_in(arguments.state) ? Store(arguments.state).results() : std::vector<StoredResult>{};
  if (arguments.id) {
    const auto found = std::ranges::find(results, *arguments.id, &StoredResult::id);
    if (found == results.end()) {
      throw UsageError(fmt::format("{} has no result {}; list them with: membisect report", arguments.state,
                                   *arguments.id));
    }
    show(*found, arguments);
    return exit_code::answered;
  }
  std::vector<std::string> documents;
  documents.reserve(results.size());
  for (const StoredResult& result : results)
    documents.push_back(stamped_document(result.document, result.id, result.created));
  const std::string listing = listing_document(documents);
  print(arguments.json ? listing : text_of_listing(listing));
  return exit_code::answered;
}

}  // namespace membisect
