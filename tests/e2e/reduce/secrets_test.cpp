#include "harness/analysis/secrets/secrets.hpp"

#include <gmock/gmock.h>

#include <random>

#include "harness/analysis/secrets/in_programs.hpp"

namespace membisect {
namespace {

using Arguments = std::vector<std::string>;

std::string cleared(const std::string& text, const std::string& source, const Arguments& command = {}) {
  Secrets secrets;
  for (const std::string& secret : secrets_in_program({source}, command)) secrets.add(secret);
  return secrets.removed_from(text);
}

TEST(Secrets, AreFoundInSourceHoweverTheyAreSpelt) {
  for (const char* source :
       {"API_TOKEN: str = 'FAKEvalue1'",
        "self.apiKey = b'FAKEvalue1'",
        "PGPASSWORD = 'FAKE' 'value1'",
        "DB_PWD = ('FAKE' +\n  'value1')",
        "secret = f'FAKEvalue1{n}'",
        "secret = '''\nFAKEvalue1\n'''",
        R"(secret = '\x46AKE\u0076alue\061')",
        "c = {'user': 'u', 'password': 'FAKEvalue1'}",
        "c['password'] = 'FAKEvalue1'",
        "connect(host, passwd='FAKEvalue1')",
        "def f(a=1, token: str = 'FAKEvalue1'): pass",
        "def f(user, password): pass\nf('u', 'FAKEvalue1')",
        "class C:\n  def __init__(self, token): pass\nC('FAKEvalue1')",
        "user, password = 'u', 'FAKEvalue1'",
        "a = 'FAKEvalue1'\nb = a\npassword = b",
        "if ready: token = x or 'FAKEvalue1'",
        "if password == 'FAKEvalue1': pass",
        "def get_token():\n  return 'FAKEvalue1'",
        "os.environ.setdefault('HF_TOKEN', 'FAKEvalue1')",
        "x = os.getenv('DB_PASSWORD', 'FAKEvalue1')",
        "p.add_argument('-t', '--token', default='FAKEvalue1')",
        "run(['tool', '--password', 'FAKEvalue1'])",
        "get(url, auth=('u', 'FAKEvalue1'))",
        "hub.login('FAKEvalue1')",
        "h = 'Bearer FAKEvalue1'",
        "d = 'host=db password=FAKEvalue1 port=1'",
        "u = 'postgres://u:FAKEvalue1@db/x'",
        "u = 'https://h.example/x?sig=FAKEvalue1&a=1'",
        "x = 1  # password = 'FAKEvalue1'",
        "k = '''-----BEGIN RSA PRIVATE KEY-----\nFAKEvalue1\n-----END RSA PRIVATE KEY-----'''"})
    EXPECT_EQ(cleared("f('FAKEvalue1')", source), "f('REMOVED')") << source;
  EXPECT_EQ(cleared("f(4821, 48210)", "PIN = 4_821"), "f(REMOVED, 48210)");
  EXPECT_EQ(cleared("FAKE0123456789abcdef", "f('FAKE0123456789abcdef')"), "REMOVED");
}

TEST(Secrets, AreFoundInCommands) {
  const std::string source =
      "p.add_argument('-w', '--password')\np.add_argument('name')\np.add_argument('token')\nsecret = "
      "sys.argv[3]";
  for (const Arguments& command : std::vector<Arguments>{{"python", "a.py", "--accessToken", "FAKEvalue1"},
                                                         {"python", "a.py", "--api-key=FAKEvalue1"},
                                                         {"python", "a.py", "db.password=FAKEvalue1"},
                                                         {"python", "a.py", "-w", "FAKEvalue1"},
                                                         {"python", "a.py", "-pFAKEvalue1"},
                                                         {"python", "a.py", "first", "FAKEvalue1"},
                                                         {"python", "a.py", "--fast", "1", "FAKEvalue1"},
                                                         {"env", "DB_PWD=FAKEvalue1", "python", "a.py"},
                                                         {"sh", "-c", "A=1 python a.py -w 'FAKE'value1"},
                                                         {"python", "-c", "f(token='FAKEvalue1')"}})
    EXPECT_EQ(cleared("FAKEvalue1", source, command), "REMOVED") << command.back();
}

TEST(Secrets, AreFoundInFilesOfSettings) {
  for (const char* text : {"export DB_PASS=FAKEvalue1\nA=1", "db:\n  password: FAKEvalue1  # ours\n",
                           R"({"user": "u", "apiKey": "FAKEvalue1"})", "[db]\nsecret = FAKEvalue1\n"}) {
    Secrets secrets;
    secrets.add_settings(text);
    EXPECT_EQ(secrets.removed_from("FAKEvalue1 ours"), "REMOVED ours") << text;
  }
}

TEST(Secrets, HarmlessThingsStay) {
  const std::string source = R"(os.environ["TOKENIZERS_PARALLELISM"] = "false"
generate(max_tokens=100000, eos_token="endoftext", pad_token_id=50256, key="loss", sort_key="valLoss")
token = tokenizer("hello world")
password = os.environ["DB_PASSWORD"]
secret = json.load(open("credentials.json"))["value"].strip("abcd")
token_file = "where/it/is"
load("meta-llama/Llama-2-7b-hf", "Wav2Vec2ForSequenceClassification", hf_hub_download_timeout,
     revision="0123456789abcdef0123456789abcdef01234567")
columns = ["token", "label", "password", "username"]
print("Bad token: retrying")
pat = r"\d+ Items?"
forward_pass = "training"
Loader(pin_memory_device="cuda", token_pooling="weighted")
ph, pw = 1024, 1024
token = "good"
key = name = "ANY_NAME"
raise KeyError("No such Layer2 here")
model = "hub/snapshots/0123456789abcdef0123456789abcdef01234567"
)";
  EXPECT_EQ(cleared(source, source), source);
  const Arguments command{
      "pytest",      "-p",        "no_cacheprovider", "--max-tokens",         "100000", "--use-auth-token",
      "--tokenizer", "bert-base", "--commit",         "0123456789abcdef0123", "-p",     "29500"};
  EXPECT_THAT(secrets_in_program({}, command), testing::IsEmpty());
}

TEST(Secrets, GoWhenEscapedOrCutShort) {
  Secrets secrets;
  secrets.add("FA'KE \"p&w\\1<x");
  secrets.add("FAKE9cut8short7value");
  for (const char* form : {"FA%27KE%20%22p%26w%5C1%3Cx", "FA%27KE+%22p%26w%5C1%3Cx", R"(FA\'KE "p&w\\1<x)",
                           R"(FA'KE \"p&w\\1<x)", R"(FA'\''KE "p&w\1<x)",
                           R"(FA&#x27;KE &quot;p&amp;w\1&lt;x)", "FAKE9cut8s", "short7value"})
    EXPECT_EQ(secrets.removed_from(std::string("(") + form + ")"), "(REMOVED)") << form;
}

TEST(Secrets, VendorsTokensAreKnownByTheirPrefixesWhichStandInsKeep) {
  for (const std::string prefix : {"hf_", "ghp_", "github_pat_", "glpat-", "sk-proj-", "sk_live_", "xoxb-",
                                   "AKIA", "ASIA", "AIza", "pypi-", "npm_", "dapi", "SG.", "hvs.", "eyJ"}) {
    const std::string token = prefix + "FAKEfakeFAKEfake77";
    EXPECT_EQ(Secrets().removed_from("(" + token + ")."), "(REMOVED).");
    EXPECT_EQ(Secrets().disguised(token), prefix + "XXXXxxxxXXXXxxxx11");
  }
}

TEST(Secrets, StandInsKeepTheShapeAndTellValuesApart) {
  const Secrets secrets;
  EXPECT_EQ(secrets.stand_in_for("Fake-pw!7é"), "Xxxx-xx-1x");
  EXPECT_EQ(secrets.stand_in_for("Made-up!9é"), "Xxxx-xx-1y");
  EXPECT_EQ(secrets.stand_in_for("Fake-pw!7é"), "Xxxx-xx-1x");
  EXPECT_EQ(secrets.stand_in_for("00fc9e"), "11aa1a");
  EXPECT_EQ(secrets.stand_in_for("1111"), "1112");
}

TEST(Secrets, AnyTextCanBeSearched) {
  const Arguments pieces{"token",
                         "=",
                         "'",
                         "\"",
                         "'''",
                         "f'",
                         "{",
                         "}",
                         "(",
                         ")",
                         "[",
                         "]",
                         ":",
                         ",",
                         "\\",
                         "\n",
                         "def ",
                         "class ",
                         "return ",
                         " ",
                         "-",
                         "#",
                         "://",
                         "@",
                         "%",
                         "\xc3",
                         "0x",
                         "get",
                         "argv",
                         "add_argument",
                         "-----BEGIN PRIVATE KEY",
                         "\\u",
                         "Bearer ",
                         "?",
                         "+"};
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::string text = "password = 'FAKEvalue1'\n";
    for (std::size_t count = random() % 12; count > 0; --count) text += pieces[random() % pieces.size()];
    ASSERT_THAT(cleared(text, text, {"sh", "-c", text}), testing::Not(testing::HasSubstr("FAKE"))) << text;
  }
}

}  // namespace
}  // namespace membisect
