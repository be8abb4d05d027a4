#include "harness/analysis/secrets/in_text.hpp"

#include <algorithm>

#include "harness/analysis/secrets/recognition.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

using Parts = std::vector<std::string_view>;
constexpr std::size_t nowhere = std::string_view::npos;

std::string_view up_to_any(std::string_view text, std::size_t from, std::string_view stops) {
  text.remove_prefix(std::min(from, text.size()));
  return text.substr(0, text.find_first_of(stops));
}

/// As in https://name:password@host, and https://token@host.
void add_logins(std::string_view text, Parts& found) {
  for (std::size_t at = text.find("://"); at != nowhere; at = text.find("://", at + 1)) {
    const std::string_view authority = up_to_any(text, at + 3, "/ \n'\"");
    if (!contains(authority, "@")) continue;
    const std::string_view login = authority.substr(0, authority.rfind('@'));
    const std::string_view password = login.substr(login.find(':') + 1);
    if (login != "git" && !password.empty()) found.insert(found.end(), {login, password});
  }
}

void add_private_keys(std::string_view text, Parts& found) {
  for (std::size_t at = text.find("PRIVATE KEY"); at != nowhere; at = text.find("PRIVATE KEY", at + 1)) {
    const std::size_t begin = text.rfind("-----", at);
    const std::size_t dashes = text.find("-----", at);
    if (begin == nowhere || dashes == nowhere || !text.substr(begin + 5).starts_with("BEGIN")) continue;
    const std::string_view rest = text.substr(dashes + 5);
    for (const std::string_view line : split(rest.substr(0, rest.find("-----END")), '\n')) {
      if (!trimmed(line).empty()) found.push_back(trimmed(line));
    }
  }
}

void add_vendors_tokens(std::string_view text, Parts& found) {
  for (std::size_t at = 0; at < text.size(); at = end_of_run(text, at) + 1) {
    constexpr std::size_t longest = 2000;
    std::string_view word = text.substr(at, longest);
    word = word.substr(0, end_of_run(word, 0, "_-.~"));
    const std::size_t prefix = vendor_prefix_of(word);
    if (prefix == 0) continue;
    // A dot that is followed by little is that of a sentence or a file's name.
    if (const std::size_t dot = word.rfind('.'); dot != nowhere && dot > prefix && word.size() - dot < 6)
      word = word.substr(0, dot);
    found.push_back(word);
    at += word.size();
  }
  constexpr std::string_view webhook = "hooks.slack.com/services/";
  for (std::size_t at = text.find(webhook); at != nowhere; at = text.find(webhook, at + 1))
    found.push_back(up_to_any(text, at + webhook.size(), " \n'\""));
}

/// The value that is given to the name from `start` to `end`, or nothing.
std::string_view value_given_to(std::string_view text, std::size_t start, std::size_t end, TextKind kind) {
  const bool is_in_query = start > 0 && (text[start - 1] == '?' || text[start - 1] == '&');
  if (is_in_query && text.substr(end).starts_with('=')) return up_to_any(text, end + 1, "&#, \n'\"");
  const std::size_t sign = text.find_first_not_of(text[start] == '-' ? " " : " '\"]", end);
  if (sign == nowhere) return {};
  const bool has_sign = text[sign] == '=' || text[sign] == ':';
  if (!has_sign && (text[start] != '-' || text[sign] == '-' || sign == end)) return {};
  const std::size_t first = text.find_first_not_of(' ', has_sign ? sign + 1 : sign);
  if (first == nowhere) return {};
  if (text[first] == '\'' || text[first] == '"') return up_to_any(text, first + 1, text.substr(first, 1));
  if (kind == TextKind::any) return {};
  const std::string_view line = trimmed(up_to_any(text, first, "\n"));
  if (kind == TextKind::settings && line.find_first_of("=,}") == nowhere)
    return trimmed(line.substr(0, line.find(" #")));
  const std::string_view word = up_to_any(without_scheme(line), 0, " \t,;&}'\"");
  // "Bad token: retrying" is a sentence.
  return text[sign] == ':' && kind == TextKind::words && is_plain_word(word) ? std::string_view() : word;
}

void add_named_values(std::string_view text, TextKind kind, Parts& found) {
  for (std::size_t at = 0; at < text.size(); at = end_of_run(text, at, "_-") + 1) {
    const std::string_view name = text.substr(at, end_of_run(text, at, "_-") - at);
    if (name.empty()) continue;
    const std::size_t end = at + name.size();
    if (is_among(name, "Bearer bearer Basic") && text.substr(end).starts_with(' ')) {
      const std::string_view value = text.substr(end + 1, end_of_run(text, end + 1, "_-.~+/=") - end - 1);
      if (is_named_secret("auth", value)) found.push_back(value);
    }
    const std::string_view value = without_scheme(value_given_to(text, at, end, kind));
    if (!value.empty() && is_named_secret(name, value)) found.push_back(value);
  }
}

}  // namespace

std::vector<std::string_view> secrets_in(std::string_view text, TextKind kind) {
  Parts found;
  add_logins(text, found);
  add_private_keys(text, found);
  add_vendors_tokens(text, found);
  add_named_values(text, kind, found);
  std::erase(found, "");
  return found;
}

std::vector<std::string_view> random_words_in(std::string_view text) {
  // Folders are often named by a hash or a time.
  if (text.starts_with('/') || text.starts_with("./") || text.starts_with("~/")) return {};
  const bool is_url = contains(text, "://");
  const std::string_view joining = is_url ? "_-" : "_-+/";
  Parts found;
  std::string_view before;
  for (std::size_t start = 0; start < text.size(); start = end_of_run(text, start, joining) + 1) {
    const std::string_view word = text.substr(start, end_of_run(text, start, joining) - start);
    bool is_random = word.size() == 36 && is_hexadecimal(word) && std::ranges::count(word, '-') == 4;
    for (std::size_t at = start; at < start + word.size(); at = end_of_run(text, at) + 1) {
      const std::string_view run = text.substr(at, end_of_run(text, at) - at);
      const bool is_digest =
          at > 0 && is_hexadecimal(run) && (text[at - 1] == '@' || (text[at - 1] == '/' && !is_url));
      is_random = is_random || (looks_random(run) && !is_digest && !names_digest(before));
      if (!run.empty()) before = run;
    }
    if (is_random && !word.starts_with("--")) found.push_back(word);
  }
  return found;
}

std::string_view without_scheme(std::string_view value) {
  const std::size_t space = value.find(' ');
  const bool has_scheme =
      space != nowhere && is_among(lowercase(value.substr(0, space)), "bearer basic token");
  return has_scheme ? value.substr(space + 1) : value;
}

}  // namespace membisect
