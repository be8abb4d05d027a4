#include "reports/privacy.hpp"

#include <algorithm>

#include "model/text.hpp"

namespace membisect {
namespace {

constexpr std::string_view removed = "REMOVED";
constexpr std::size_t shortest_secret = 6;

bool is_letter(char byte) { return std::isalnum(static_cast<unsigned char>(byte)) != 0; }
bool is_in_name(char byte) { return is_letter(byte) || byte == '_' || byte == '-'; }

std::size_t end_of_name(const std::string& text, std::size_t from) {
  while (from < text.size() && is_in_name(text[from])) ++from;
  return from;
}

/// By its words, so that HF_TOKEN is one and TOKENIZERS_PARALLELISM is not.
bool names_secret(std::string_view name) {
  static const std::set<std::string_view> telling{
      "token", "secret", "password", "passwd", "pass", "apikey", "auth", "pat", "credential", "credentials"};
  std::string plain = lowercase(name);
  std::ranges::replace_if(plain, std::not_fn(is_letter), ' ');
  const auto words = split(trimmed(plain), ' ');
  return std::ranges::any_of(words, [](std::string_view word) { return telling.contains(word); }) ||
         (words.size() > 1 && words.back() == "key");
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

/// As in https://name:password@host.
void remove_logins(std::string& text) {
  for (std::size_t at = text.find("://"); at != std::string::npos; at = text.find("://", at + 1)) {
    const std::size_t start = at + 3;
    const std::size_t last = text.rfind('@', text.find_first_of("/ \n'\"", start));
    if (last != std::string::npos && last >= start) text.erase(start, last + 1 - start);
  }
}

bool looks_like_token(std::string_view name) {
  constexpr std::array prefixes{"hf_",         "ghp_",   "gho_", "ghs_", "ghu_",
                                "github_pat_", "glpat-", "sk-",  "xox",  "AKIA"};
  const auto is_random = [](char byte) { return std::isupper(byte) != 0 || std::isdigit(byte) != 0; };
  return name.size() >= 20 && std::ranges::any_of(name, is_random) &&
         std::ranges::any_of(prefixes, [&](const char* prefix) { return name.starts_with(prefix); });
}

/// Where the value lies that follows a name: in quotes, or bare in a URL's query.
std::pair<std::size_t, std::size_t> value_after(const std::string& text, std::size_t name, std::size_t end) {
  if (name > 0 && (text[name - 1] == '?' || text[name - 1] == '&') && text[end] == '=')
    return {end + 1, std::min(text.size(), text.find_first_of("&# \n'\"", end))};
  const std::size_t sign = text.find_first_not_of(" '\"]", end);
  if (sign == std::string::npos || (text[sign] != '=' && text[sign] != ':')) return {};
  const std::size_t quote = text.find_first_not_of(' ', sign + 1);
  if (quote == std::string::npos || (text[quote] != '\'' && text[quote] != '"')) return {};
  return {quote + 1, std::min(text.size(), text.find(text[quote], quote + 1))};
}

void remove_tokens(std::string& text) {
  for (std::size_t at = 0; at < text.size(); at = end_of_name(text, at) + 1) {
    const std::size_t end = end_of_name(text, at);
    const std::string_view name = std::string_view(text).substr(at, end - at);
    if (looks_like_token(name)) {
      text.replace(at, end - at, removed);
    } else if (names_secret(name)) {
      const auto [first, last] = value_after(text, at, end);
      if (last - first >= shortest_secret) text.replace(first, last - first, removed);
    }
  }
}

}  // namespace

Scrubber::Scrubber(const PrivateFacts& facts) {
  const auto note = [&](std::string_view name, std::string_view value) {
    if (names_secret(name) && value.size() >= shortest_secret) secrets_.emplace_back(value);
  };
  for (const auto& [name, value] : facts.variables) note(name, value);
  for (std::size_t at = 0; at < facts.command.size(); ++at) {
    const std::string_view word = facts.command[at];
    if (const std::size_t sign = word.find('='); sign != std::string::npos) {
      note(word.substr(0, sign), word.substr(sign + 1));
    } else if (word.starts_with('-') && at + 1 < facts.command.size() &&
               !facts.command[at + 1].starts_with("--")) {
      note(word, facts.command[at + 1]);
    }
  }
  std::ranges::sort(secrets_, std::greater{}, &std::string::size);

  for (const auto& [folder, with] : {std::pair(facts.working_folder, "."), {facts.home, "~"}}) {
    if (folder.size() > 1) words_.emplace_back(folder, with);
  }
  const auto hide = [&](const std::string& name, const char* with) {
    if (!is_anonymous(name) && !facts.public_words.contains(name)) words_.emplace_back(name, with);
  };
  hide(facts.user, "user");
  for (const std::string& host : facts.hosts) {
    hide(host, "host");
    if (!host.empty() && std::isdigit(host[0]) == 0) hide(host.substr(0, host.find('.')), "host");
  }
  std::ranges::stable_sort(words_, std::greater{}, [](const auto& word) {
    return std::pair(word.first[0] == '/', word.first.size());
  });
}

std::string Scrubber::operator()(std::string text) const {
  for (const std::string& secret : secrets_) {
    for (std::size_t at = text.find(secret); at != std::string::npos;
         at = text.find(secret, at + removed.size()))
      text.replace(at, secret.size(), removed);
  }
  remove_logins(text);
  remove_tokens(text);
  for (const auto& [word, with] : words_) replace_word(text, word, with);
  remove_homes(text);
  return text;
}

}  // namespace membisect
