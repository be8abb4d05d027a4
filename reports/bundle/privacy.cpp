#include "reports/bundle/privacy.hpp"

#include <algorithm>

#include "harness/analysis/secrets/python_tokens.hpp"
#include "harness/analysis/secrets/recognition.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

bool is_letter(char byte) { return std::isalnum(static_cast<unsigned char>(byte)) != 0; }
bool is_in_name(char byte) { return is_letter(byte) || byte == '_' || byte == '-'; }

std::size_t end_of_name(const std::string& text, std::size_t from) {
  while (from < text.size() && is_in_name(text[from])) ++from;
  return from;
}

/// Accounts and machines that everybody has, and whose names also mean other things.
bool is_anonymous(const std::string& name) {
  static const std::set<std::string> common{"root",  "user", "admin", "ubuntu", "debian", "runner",    "test",
                                            "local", "host", "main",  "worker", "python", "localhost", "gpu",
                                            "cpu",   "cuda", "data",  "train",  "dev",    "good",      "bad"};
  return name.size() < 3 || common.contains(name);
}

void replace_word(std::string& text, const std::string& word, const std::string& with) {
  for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at)) {
    const std::size_t end = at + word.size();
    const bool is_path = word[0] == '/';
    const auto goes_on = [&](std::size_t index) {
      return index < text.size() && (is_path ? is_in_name(text[index]) : is_letter(text[index]));
    };
    const bool is_whole = (at == 0 || !goes_on(at - 1)) && !goes_on(end) && text[end] != '(';
    if (is_whole) text.replace(at, word.size(), with);
    at += is_whole ? with.size() : 1;
  }
}

void remove_homes(std::string& text) {
  for (const std::string_view homes : {"/home/", "/Users/"}) {
    for (std::size_t at = text.find(homes); at != std::string::npos; at = text.find(homes, at + 1)) {
      std::size_t end = end_of_name(text, at + homes.size());
      while (text[end] == '.' && is_letter(text[end + 1])) end = end_of_name(text, end + 1);
      const bool is_top = at == 0 || !is_in_name(text[at - 1]);
      text.replace(at, end - at, is_top ? "~" : std::string(homes) + "user");
    }
  }
}

/// Where the key ends that starts at `from`, in `["key"]` or `[7]`. A long holder is cut short, also in a
/// key.
std::size_t end_of_key(const std::string& text, std::size_t from) {
  for (std::size_t at = text.find(']', from); at != std::string::npos; at = text.find(']', at + 1)) {
    if ((text[from] != '"' || text[at - 1] == '"') && contains("'.[", text.substr(at + 1, 1))) return at;
  }
  return text.size();
}

}  // namespace

Scrubber::Scrubber(PrivateFacts facts) : facts_(std::move(facts)) {
  for (const auto& [folder, with] : {std::pair(facts_.working_folder, "."), {facts_.home, "~"}}) {
    if (folder.size() > 1) words_.emplace_back(folder, with);
  }
  const auto hide = [&](const std::string& name, const char* with) {
    if (!is_anonymous(name) && !facts_.public_words.contains(name)) words_.emplace_back(name, with);
  };
  hide(facts_.user, "user");
  for (const std::string& host : facts_.hosts) {
    hide(host, "host");
    if (!host.empty() && std::isdigit(host[0]) == 0) hide(host.substr(0, host.find('.')), "host");
  }
  std::ranges::stable_sort(words_, std::greater{}, [](const auto& word) {
    return std::pair(word.first[0] == '/', word.first.size());
  });
}

std::string Scrubber::operator()(const std::string& text) const {
  return anonymous(secrets().removed_from(text));
}

std::string Scrubber::runnable(const std::string& text) const { return anonymous(secrets().disguised(text)); }

std::string Scrubber::anonymous(std::string text) const {
  for (const auto& [word, with] : words_) replace_word(text, word, with);
  remove_homes(text);
  return text;
}

std::string Scrubber::holder(const std::string& text) const {
  std::string shown;
  bool is_quoted = false;
  for (std::size_t at = 0; at < text.size();) {
    const char mark = text[at++];
    shown += mark;
    if (mark == '\'') is_quoted = !is_quoted;
    if (mark != '[' && (mark != '.' || !is_quoted)) continue;
    const std::size_t end =
        mark == '[' ? end_of_key(text, at) : std::min(text.find_first_of(".['", at), text.size());
    const std::string link = text.substr(at, end - at);
    const std::string word = link.size() > 1 && link[0] == '"' ? link.substr(1, link.size() - 2) : link;
    // An attribute is a library's, unless the program has set it from its data.
    const bool is_library_name = link == "<closure>" || (is_plain_word(link) && !contains(facts_.data, link));
    const bool is_harmless = mark == '[' ? is_number(link) && link.size() < 3 : is_library_name;
    shown += is_harmless || (facts_.source_words.contains(word) && !may_be_password(word)) ? link
             : mark == '['                                                                 ? "..."
                                                                                           : "REMOVED";
    at = end;
  }
  return shown;
}

std::string without_output_after(std::string_view mark, const std::string& text) {
  const std::size_t start = text.find(mark);
  if (start == std::string::npos) return text;
  const std::size_t output = start + mark.size();
  const std::string type = text.substr(output, end_of_run(text, output, "_.") - output);
  const bool is_exception = type.ends_with("Error") || type.ends_with("Exception");
  return text.substr(0, output) + (is_exception ? type : "(left out)");
}

std::string quotable(std::string line) {
  for (const PythonToken& token : python_tokens_of(line)) {
    if (token.kind == PythonToken::comment) line.resize(std::min(line.size(), line.rfind(token.spelling)));
    const std::size_t at = line.find(token.spelling);
    if (token.kind == PythonToken::text && at != std::string::npos && may_be_password(token.value))
      line.replace(at, token.spelling.size(), "REMOVED");
  }
  return std::string(trimmed(line));
}

}  // namespace membisect
