#include "reports/bundle/bundle.hpp"
#include "harness/util/installation.hpp"
#include "tests/support/sandbox.hpp"

namespace membisect {
namespace {

TEST(Privacy, FoldersNamesAndSecretsGoAndCodeStays) {
  Secrets secrets;
  secrets.add_variable("WANDB_API_KEY", "0123456789abcdef");
  secrets.add_variable("TOKENIZERS_PARALLELISM", "maybe-not");
  secrets.add("open sesame");
  const Scrubber scrub(
      {"/home/ada/work", "/home/ada", "ada", {"gpu07.lab.example", "torch"}, secrets, {"torch"}});
  const StringMap cases{
      {"/home/ada/work/train.py:3 /home/ada/workshop /home/bob.smith/x", "./train.py:3 ~/workshop ~/x"},
      {"ada@gpu07.lab.example, /scratch/ada/x on gpu07", "user@host, /scratch/user/x on host"},
      {"key 0123456789abcdef, open sesame", "key REMOVED, REMOVED"},
      {"login(token='abcdefgh') hf_" + std::string(34, 'Q'), "login(token='REMOVED') REMOVED"},
      {"https://bob:pw@files.example/x.whl?token=abcdefgh&a=1",
       "https://REMOVED@files.example/x.whl?token=REMOVED&a=1"},
      {"torch.optim.adam(sorted(x, key=len), 'maybe-not', 1000000, hf_hub_download_timeout)", ""}};
  for (const auto& [text, scrubbed] : cases) EXPECT_EQ(scrub(text), scrubbed.empty() ? text : scrubbed);
}

TEST(Privacy, AHolderKeepsOnlyTheKeysThatTheSourceHas) {
  const Scrubber scrub({.source_words = {"loss", "CACHE"}, .data = "tenant: acme"});
  const StringMap cases{{R"(list 'CACHE["loss"][3].items' in fit())", ""},
                        {"itertools.cycle 'model._forward_hooks.<closure>.kept' and other variables", ""},
                        {R"(list 'CACHE["it's"]x"][48213]["loss"]')", R"(list 'CACHE[...][...]["loss"]')"},
                        {"list 'state.acme.FAKE123'", "list 'state.REMOVED.REMOVED'"},
                        {R"(list 'CACHE["cut sho')", "list 'CACHE[..."}};
  for (const auto& [text, shown] : cases) EXPECT_EQ(scrub.holder(text), shown.empty() ? text : shown);
}

TEST(Privacy, OfOutputOnlyAnExceptionsTypeStaysAndOfALineNoComment) {
  EXPECT_EQ(without_output_after(": ", "it exited: json.JSONDecodeError: FAKE"),
            "it exited: json.JSONDecodeError");
  EXPECT_EQ(without_output_after(": ", "it exited: FAKE: is wrong"), "it exited: (left out)");
  EXPECT_EQ(quotable("log('#1', 'FAKEvalue1', key='loss')  # was FAKE"), "log('#1', 'REMOVED', key='loss')");
}

constexpr const char* markup = "</pre></title><img id=injected src=x>```|@all";

/// A bisect of two ranks in which all that a user can choose is markup.
StringMap bundle_with_markup(std::size_t source_size) {
  const Finding finding{.shape = Shape::linear,
                        .process = "main",
                        .bytes = mib,
                        .site = markup,
                        .code = markup,
                        .held_by = {{HolderKind::object, markup}}};
  BisectResult result{
      {Outcome::found, markup, {{.factor = markup, .good = markup, .bad = "2", .finding = finding}}},
      finding};
  result.evidence.assign(500, {std::string(2000, 'x') + markup, "bad", markup});
  result.bad.env[markup] = markup;
  for (int package = 0; package < 3000; ++package)
    result.bad.pip["package" + std::to_string(package)] = {"1.0"};
  for (const int rank : {0, 1}) {
    result.curves.push_back({.side = "bad", .rank = rank, .readings = {{0, 0}, {100, mib}}});
    result.curves.push_back({.side = "good", .rank = rank, .readings = {{0, 0}, {100, 0}}});
  }
  const BundleFacts facts{
      "3",
      {"membisect", "$(x)", markup},
      result.good,
      result.bad,
      {.source = markup + std::string(source_size, '#'), .launch = {"python", markup}, .note = markup}};
  const std::string document = with_bundle(document_of(result, markup, markup, {.command = {markup}}), facts);
  return bundle_files(
      stamped_document(document, 3, ""), facts, [](const ResolvedEnv&) { return std::string(); },
      Scrubber({}));
}

TEST(Issue, FitsGitHubAndKeepsUsersTextInCode) {
  for (const std::size_t size : {29'000, 100'000})
    EXPECT_LT(bundle_with_markup(size)["ISSUE.md"].size(), 65'536);
  const std::string issue = bundle_with_markup(0)["ISSUE.md"];
  EXPECT_THAT(issue, HasSubstr(std::string("````python\n") + markup + "\n````\n"));
  EXPECT_THAT(issue, HasSubstr("| ```` </pre></title><img id=injected src=x>```\\|@all ```` |"));
  EXPECT_THAT(issue, HasSubstr(std::string("membisect '$(x)' '") + markup + "'"));
}

using Page = Sandbox;

TEST_F(Page, ChromiumDrawsBothSidesOfEachRankAndRunsNoMarkup) {
  const std::string page = bundle_with_markup(0)["report.html"];
  ASSERT_THAT(page, Not(HasSubstr("<img")));
  const auto chromium = find_tool("chromium");
  if (!chromium) GTEST_SKIP() << "it needs chromium";
  write("report.html", page);
  write("look.html", R"page(<iframe src="report.html" width="1200" height="900" onload="
const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
const rises = line => line.getBoundingClientRect().height > 100;
const colour = selector => getComputedStyle(all(selector)[0]).stroke;
window.document.title = ['seen', all('svg').length, all('polyline.bad').filter(rises).length,
  all('polyline.good').filter(rises).length, all('img, script, link').length, all('#search tr').length,
  all('#reproducer pre')[0].textContent.includes('<img'), colour('polyline.bad') != colour('polyline.good')
].join(' ')"></iframe>)page");
  const Output output = run_captured(
      {{*chromium, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files",
        "--user-data-dir=" + (outside / "profile").string(), "--dump-dom", folder / "look.html"}},
      120);
  EXPECT_THAT(output.out, HasSubstr("<title>seen 2 2 0 0 501 true true</title>")) << output.errors;
}

TEST_F(Page, ReportWritesOneForARunAndForAnOldResult) {
  std::ignore = run("kept = []\nfor _ in range(100):\n    kept.append(bytearray(50_000))\n", 1);
  EXPECT_THAT(membisect({"report", "1"}).errors, HasSubstr(".membisect/reports/1/report.html"));
  EXPECT_THAT(read_file_if_exists(folder / ".membisect/reports/1/report.html").value_or(""),
              testing::AllOf(HasSubstr("<polyline"), HasSubstr("<code>job.py:3</code>")));
  Json old = answer({"report", "1", "--out", "page"}, 0);
  EXPECT_TRUE(fs::exists(folder / "page/report.html"));
  old.erase("curves");
  EXPECT_THAT(html_of(old.dump()), HasSubstr("<polyline"));
}

}  // namespace
}  // namespace membisect
