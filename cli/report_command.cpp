#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/output_folder.hpp"
#include "cli/session.hpp"
#include "model/errors.hpp"
#include "reports/bundle.hpp"
#include "reports/text_report.hpp"

namespace membisect {
namespace {

/// Beside the bundles and not in one, since it has not been cleared of what is private.
void write_page(const StoredResult& result, const Arguments& arguments) {
  const fs::path folder = arguments.out.empty()
                              ? fs::path(arguments.state) / "reports" / std::to_string(result.id)
                              : fs::path(arguments.out);
  write_output(folder,
               {{"report.html", html_of(stamped_document(result.document, result.id, result.created))}});
  fmt::print(stderr, "wrote {}\n", printable((folder / "report.html").string()));
}

}  // namespace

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
    write_page(*found, arguments);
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
