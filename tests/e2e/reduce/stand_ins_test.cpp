// What a reproducer has in the place of the values that it may not show.

#include "tests/e2e/reduce/reducing.hpp"

namespace membisect {
namespace {

class StandIns : public Sandbox {
 protected:
  /// `arguments` are those of `picky.step`.
  Json reduced(const std::string& setup, const std::string& arguments, const std::string& items = "") {
    write("job.py", fmt::format("import json, os, picky\n{}\nfor _ in range(100):\n    picky.step({})\n",
                                setup, arguments));
    return answer({"reduce", "--good", "picky==1.0" + items, "--bad", "picky==2.0" + items, "--no-diagnose",
                   "--", "python", "job.py"},
                  0);
  }

  [[nodiscard]] int exit_code_of(const Json& result, const StringMap& given = {}) const {
    return exit_code_of_repro(result, outside, "version('picky') == '2.0'", given);
  }
};

TEST_F(StandIns, DoWhereOnlyTheShapeIsChecked) {
  write("c.json", R"({"user": "FAKEname1", "account": 48213377})");
  const Json result = reduced("c = json.load(open('c.json'))\nTOKEN = 'FAKE-token2'",
                              "0, '', 28, TOKEN, c['user'], c['account']");
  EXPECT_THAT(program_of(result), HasSubstr("picky.step(0, '', 28, 'XXXX-xxxxx1', 'XXXXxxxx1', 10000000)"));
  EXPECT_EQ(exit_code_of(result), 1);
}

TEST_F(StandIns, ARealValueThatIsNeededIsReadFromANamedVariable) {
  write("c.json", R"({"a": "FAKEvalue1"})");
  for (const char* setup : {"value = json.load(open('c.json'))['a']", "password = value = 'FAKEvalue1'"}) {
    const Json result = reduced(setup, "869, value, 1, 'a'");
    EXPECT_THAT(file_of(result, "ISSUE.md"),
                testing::AllOf(HasSubstr("set REPRO_SECRET_1 "), Not(HasSubstr("FAKE"))));
    EXPECT_EQ(exit_code_of(result, {{"REPRO_SECRET_1", "FAKEvalue1"}}), 1);
    EXPECT_EQ(exit_code_of(result), 125);
  }
}

TEST_F(StandIns, AVariableThatIsNeededKeepsItsName) {
  const std::string arguments = "869, os.environ['DB_PWD'], 1, 'a'";
  EXPECT_THAT(file_of(reduced("", arguments, ",env.DB_PWD=FAKEvalue1"), "ISSUE.md"),
              testing::AllOf(HasSubstr("the secrets in DB_PWD are made up"), Not(HasSubstr("FAKE"))));
  variables["DB_PWD"] = "FAKEvalue1";
  EXPECT_THAT(file_of(reduced("", arguments), "ISSUE.md"),
              testing::AllOf(HasSubstr("set DB_PWD "), Not(HasSubstr("FAKE"))));
}

TEST_F(StandIns, SettingsFromAFileStillLetItRunAnywhere) {
  write("c.json", R"({"encoding": "ascii", "batch": 768, "length": 197})");
  const Json result =
      reduced("c = json.load(open('c.json'))", "521, c['encoding'], c['length'], 'a' * 194, c['batch']");
  EXPECT_THAT(program_of(result), testing::AllOf(HasSubstr("521, 'ascii', 197,"), Not(HasSubstr("json"))));
  EXPECT_EQ(exit_code_of(result), 1);
}

}  // namespace
}  // namespace membisect
