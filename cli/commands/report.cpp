#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/common.hpp"
#include "cli/output_folder.hpp"
#include "model/errors.hpp"
#include "reports/bundle/bundle.hpp"
#include "reports/text_report.hpp"

namespace membisect {
namespace {

struct ReportArguments : OutputOptions {
  std::optional<std::int64_t> id;
  std::string out;
};

/// Beside the bundles and not in one, since it has not been cleared of what is private.
void write_page(const StoredResult& result, const ReportArguments& arguments) {
  const fs::path folder = arguments.out.empty()
                              ? fs::path(arguments.state) / "reports" / std::to_string(result.id)
                              : fs::path(arguments.out);
  write_output(folder,
               {{"report.html", html_of(stamped_document(result.document, result.id, result.created))}});
  fmt::print(stderr, "wrote {}\n", printable((folder / "report.html").string()));
}

int report_command(const ReportArguments& arguments) {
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

}  // namespace

void add_report_command(CLI::App& app, Action& chosen) {
  CLI::App& report = *app.add_subcommand("report", "Show a stored result again; without an ID, list them");
  auto& arguments = bind_command(report, chosen, report_command);
  add_quantity(report, "ID", arguments.id, parse_count, "3", "The result's number");
  report.add_option("--out", arguments.out, "The folder for its report.html");
  add_output_options(report, arguments);
}

}  // namespace membisect
