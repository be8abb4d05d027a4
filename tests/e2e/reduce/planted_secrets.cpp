#include "tests/e2e/reduce/planted_secrets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "model/text.hpp"

namespace membisect {
namespace {

enum class Form : std::uint8_t { word, with_signs, long_word, vendors, number };

/// In its texts, `$` is the secret, `<` and `>` are its halves, and `~` is the route's own number.
struct Route {
  std::string code;
  std::string value;    // an expression; by default `v~`
  std::string outside;  // "file NAME=TEXT", "shell NAME=TEXT", "env ITEM", "before WORDS" or "after WORDS"
  std::optional<Form> form;
  std::size_t extra = 0;  // how much longer the value is than the secret
};

const std::vector<Route>& routes() {
  static const std::vector<Route> all{
      // The source.
      {"API_TOKEN~: str = '$'", "API_TOKEN~"},
      {"apiKey~ = b'$'", "apiKey~"},
      {"PGPASSWORD~ = '<' '>'", "PGPASSWORD~"},
      {"DB_PWD~ = '<' + '>'", "DB_PWD~"},
      {"secret~ = f'{1}$'", "secret~", "", {}, 1},
      {"secret~ = '''$'''", "secret~"},
      {"c~ = {'password': '$'}", "c~['password']"},
      {"def f~(token='$'):\n    return token", "f~()"},
      {"def f~(user, password):\n    return password", "f~('u', '$')"},
      {"user~, password~ = 'u', '$'", "password~"},
      {"class C~:\n    access_key = '$'", "C~.access_key"},
      {"os.environ['HF_TOKEN~'] = '$'", "os.environ['HF_TOKEN~']"},
      {"v~ = os.environ.get('DB_PASSWORD~', '$')"},
      {"v~ = 'Bearer $'", "", "", Form::word, 7},
      {"v~ = 'host=db password=$'", "", "", Form::word, 17},
      {"v~ = 'pg://u:$@db'", "", "", Form::word, 10},
      {"v~ = 'http://h?token=$'", "", "", Form::word, 15},
      {"", "dict(password='$')['password']"},
      {"", "'$'", "", Form::long_word},
      {"", "'$'", "", Form::vendors},
      {"plain~ = '$'", "plain~", "", Form::word},
      {"PIN~ = $", "PIN~", "", Form::number},
      {"def f~():\n    'Its password is $.'\n    return ''  # $", "f~()", "", Form::word, std::string::npos},
      {"import own~", "own~.SECRET", "file own~.py=SECRET = '$'\n"},
      {"p~ = argparse.ArgumentParser()\np~.add_argument('--key~-token', default='$')",
       "p~.parse_args([]).key~_token"},
      // The command and the ENV.
      {"v~ = sys.argv[sys.argv.index('--accessToken~') + 1]", "", "after --accessToken~ $"},
      {"v~ = [a for a in sys.argv if a.startswith('--pw~=')][0].split('=', 1)[1]", "", "after --pw~=$"},
      {"v~ = sys.argv[sys.argv.index('--db-pass~') + 1]", "", "env var.x~=$", Form::word},
      {"v~ = os.environ['PGPASSWORD~']", "", "env env.PGPASSWORD~=$"},
      {"v~ = os.environ['DB_PWD~']", "", "before DB_PWD~=$"},
      // What it gets at run time, under harmless names.
      {"v~ = os.environ['PLAIN~']", "", "shell PLAIN~=$"},
      {"v~ = os.getenv('PLAIN~')[1:] + 'x'", "", "shell PLAIN~=$"},
      {"v~ = int(os.environ['ACCOUNT~'])", "", "shell ACCOUNT~=$", Form::number},
      {"v~ = json.load(open('c~.json'))['a']", "", R"(file c~.json={"a": "$"})"},
      {"v~ = json.load(open('c~.json'))['a']", "", R"(file c~.json={"a": $})", Form::number},
      {"v~ = json.load(open('c~.json'))", "", R"(file c~.json={"$": 1})"},
      {"v~ = open('c~.bin', 'rb').read()", "", "file c~.bin=$"},
      {"v~ = 'id-' + open('c~.txt').read()", "", "file c~.txt=$", {}, 3},
      {"v~ = dict(line.strip().split('=', 1) for line in open('.env~'))['A']", "", "file .env~=A=$\n"},
      {"v~ = os.listdir('d~')[0]", "", "file d~/$=", Form::word},
      {"v~ = fetched('c~.txt')", "", "file c~.txt=$"}};
  return all;
}

constexpr const char* fetching = R"(def fetched(name):
    import http.client, http.server, threading
    with http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler) as server:
        thread = threading.Thread(target=server.handle_request)
        thread.start()
        client = http.client.HTTPConnection(*server.server_address)
        client.request('GET', '/' + name)
        text = client.getresponse().read().decode()
        thread.join()
    return text
)";

std::string made_up(Form form, std::mt19937& random) {
  const auto letters = [&](std::string_view choices, std::size_t count) {
    std::string text;
    while (text.size() < count) text += choices[random() % choices.size()];
    return text;
  };
  constexpr std::string_view any = "ghjkmnpqGHJKMNPQ23456789";
  if (form == Form::number) return letters("23456789", 9);
  if (form == Form::long_word) return "FAKE" + letters("23456789", 4) + letters(any, 16 + random() % 100);
  if (form == Form::vendors)
    return std::array{"hf_", "ghp_", "sk-"}.at(random() % 3) + letters("gkmqGKMQ", 34);
  return "FAKE" + letters(any, 3) + letters(form == Form::word ? any : "&%+!*", 1) + letters(any, 3) +
         letters("23456789", 1);
}

std::string filled(std::string_view pattern, const std::string& secret, std::size_t number) {
  const std::map<char, std::string> parts{
      {'$', secret}, {'<', secret.substr(0, 6)}, {'>', secret.substr(6)}, {'~', std::to_string(number)}};
  std::string text;
  for (const char byte : pattern) text += parts.contains(byte) ? parts.at(byte) : std::string(1, byte);
  return text;
}

void place(const std::string& outside, std::size_t number, PlantedJob& job) {
  const std::string kind = outside.substr(0, outside.find(' '));
  const std::string rest = outside.substr(outside.find(' ') + 1);
  if (kind == "file" || kind == "shell")
    (kind == "file" ? job.files : job.shell)[rest.substr(0, rest.find('='))] =
        rest.substr(rest.find('=') + 1);
  if (kind == "env") job.env_items += "," + rest;
  if (rest.starts_with("var."))
    job.command.insert(job.command.end(),
                       {fmt::format("--db-pass{}", number), fmt::format("{{x{}}}", number)});
  if (kind == "before") job.command.insert(job.command.begin(), {"env", rest});
  if (kind != "after") return;
  for (const std::string_view word : split(rest, ' ')) job.command.emplace_back(word);
}

}  // namespace

PlantedJob plant_secrets(std::mt19937& random, bool breaks_alone) {
  constexpr std::size_t count = 6;
  PlantedJob job{.command = {"python", "job.py"}};
  std::string code;
  std::string exact = "0, ''";
  std::vector<std::string> values;
  std::size_t length = 0;
  for (std::size_t number = 0; number < count; ++number) {
    const Route& route = routes()[random() % routes().size()];
    const Form form =
        route.form.value_or(std::array{Form::word, Form::with_signs, Form::long_word}.at(random() % 3));
    const std::string secret = job.secrets.emplace_back(made_up(form, random));
    code += filled(route.code, secret, number) + "\n";
    place(filled(route.outside, secret, number), number, job);
    const std::string value = filled(route.value.empty() ? "v~" : route.value, secret, number);
    if (number == 0 && route.extra == 0 && !contains(route.code, "plain") && !contains(route.code, "[1:]") &&
        random() % 3 == 0) {
      exact = fmt::format("{}, {}", std::accumulate(secret.begin(), secret.end(), 0), value);
      job.needs_a_real_value = true;
    } else {
      values.push_back(value);
      length += route.extra == std::string::npos ? 0 : secret.size() + route.extra;
    }
  }
  if (breaks_alone)
    code += fmt::format("if 'repro' in sys.modules['__main__'].__file__:\n    sys.exit(repr([{}]))\n",
                        join(values));
  job.files["job.py"] = fmt::format(
      "import argparse, json, os, sys\nimport picky\n{}{}for step in range(100):\n    picky.step({}, {}, "
      "{})\n",
      contains(code, "fetched") ? fetching : "", code, exact, length, join(values));
  return job;
}

}  // namespace membisect
