#include "harness/analysis/secrets/secrets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "harness/analysis/secrets/in_text.hpp"
#include "harness/analysis/secrets/recognition.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

constexpr std::size_t shortest_secret = 4;
constexpr std::size_t piece_size = 8;

std::string percent_decoded(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    unsigned char byte = text[at];
    if (byte == '%' && at + 2 < text.size() && is_hexadecimal(text.substr(at + 1, 2))) {
      std::from_chars(&text[at + 1], &text[at + 2] + 1, byte, 16);
      at += 2;
    }
    plain += static_cast<char>(byte);
  }
  return plain;
}

/// As it is, and as it is written in a URL, in quotes of Python, JSON or a shell, and in HTML.
std::set<std::string> forms_of(std::string_view value) {
  std::array<std::string, 6> forms;
  auto& [url, query, python, json, shell, html] = forms;
  const std::map<char, std::string> entities{
      {'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&quot;"}, {'\'', "&#x27;"}};
  for (const char byte : value) {
    const std::string plain(1, byte);
    const std::string encoded = is_alphanumeric(byte) || contains("-_.~", plain)
                                    ? plain
                                    : fmt::format("%{:02X}", static_cast<unsigned char>(byte));
    url += encoded;
    query += byte == ' ' ? "+" : encoded;
    python += byte == '\n' ? "\\n" : contains("\\'", plain) ? "\\" + plain : plain;
    json += byte == '\n' ? "\\n" : contains("\\\"", plain) ? "\\" + plain : plain;
    shell += byte == '\'' ? "'\\''" : plain;
    html += entities.contains(byte) ? entities.at(byte) : plain;
  }
  std::set<std::string> all(forms.begin(), forms.end());
  all.insert({std::string(value), percent_decoded(value)});
  return all;
}

/// The part at the start that says only what kind of thing it is.
std::size_t public_start_of(std::string_view value) {
  const std::size_t scheme = value.size() - without_scheme(value).size();
  const std::size_t protocol = value.find("://");
  if (protocol < 12 && is_plain_word(value.substr(0, protocol))) return protocol + 3;
  return scheme + vendor_prefix_of(value.substr(scheme));
}

/// Each `variant` gives another.
std::string shape_of(const std::string& value, std::size_t variant) {
  const std::size_t start = public_start_of(value);
  const bool is_hex = is_hexadecimal(std::string_view(value).substr(start));
  std::string shape;
  for (std::size_t at = value.size(); at-- > start;) {
    const char byte = value[at];
    if ((byte & 0xC0) == 0x80) continue;  // a character of several bytes gives one letter
    if (is_alphanumeric(byte) || (byte & 0x80) != 0) {
      const std::string_view choices = is_digit(byte)   ? "123456"
                                       : is_upper(byte) ? (is_hex ? "ABCDEF" : "XYZUVW")
                                                        : (is_hex ? "abcdef" : "xyzuvw");
      shape += choices[variant % choices.size()];
      variant /= choices.size();
    } else {
      shape += contains("-_.:/@=+,;?&%{} \n", std::string(1, byte)) ? byte : '-';
    }
  }
  return value.substr(0, start) + std::string(shape.rbegin(), shape.rend());
}

}  // namespace

void Secrets::add(std::string_view value) {
  if (value.size() < shortest_secret) return;
  for (const std::string& form : forms_of(value)) {
    values_.insert(form);
    for (std::size_t at = public_start_of(form); at + piece_size <= form.size(); ++at)
      pieces_.insert(form.substr(at, piece_size));
  }
}

void Secrets::add_variable(std::string_view name, std::string_view value) {
  if (is_named_secret(name, without_scheme(value))) add(without_scheme(value));
  for (const std::string_view part : secrets_in(value, TextKind::words)) add(part);
}

void Secrets::add_settings(const std::string& text) {
  for (const std::string_view part : secrets_in(text, TextKind::settings)) add(part);
}

std::vector<bool> Secrets::marks_in(std::string_view text) const {
  std::vector<bool> marks(text.size());
  const auto mark = [&](std::size_t at, std::size_t size) {
    std::fill_n(marks.begin() + static_cast<std::ptrdiff_t>(at), size, true);
  };
  for (const std::string_view part : secrets_in(text, TextKind::any))
    mark(part.data() - text.data(), part.size());
  for (const std::string& value : values_) {
    // A short one may be part of another word by chance.
    const bool is_distinct = value.size() >= piece_size + (is_plain_word(value) ? 4 : 0);
    for (std::size_t at = text.find(value); at != std::string_view::npos; at = text.find(value, at + 1)) {
      const std::size_t end = at + value.size();
      const bool is_whole =
          (at == 0 || !is_alphanumeric(text[at - 1])) && (end == text.size() || !is_alphanumeric(text[end]));
      if (is_distinct || is_whole) mark(at, value.size());
    }
  }
  for (std::size_t at = 0; at + piece_size <= text.size(); ++at) {
    std::size_t last = at;
    while (last + piece_size <= text.size() && pieces_.contains(text.substr(last, piece_size))) ++last;
    if (last == at) continue;
    const std::string_view part = text.substr(at, last - 1 - at + piece_size);
    if (part.size() >= 2 * piece_size || !is_plain_word(part) || std::ranges::any_of(part, is_digit))
      mark(at, part.size());
    at = last;
  }
  return marks;
}

std::string Secrets::replaced(const std::string& text,
                              const std::function<std::string(const std::string&)>& with) const {
  const std::vector<bool> marks = marks_in(text);
  std::string result;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end) {
    // Never a part of a character.
    while (end < text.size() && (marks[end] == marks[at] || (text[end] & 0xC0) == 0x80)) ++end;
    result += marks[at] ? with(text.substr(at, end - at)) : text.substr(at, end - at);
  }
  return result;
}

std::string Secrets::removed_from(const std::string& text) const {
  return replaced(text, [](const std::string&) { return "REMOVED"; });
}

std::string Secrets::disguised(const std::string& text) const {
  return replaced(text, [this](const std::string& secret) { return stand_in_for(secret); });
}

std::string Secrets::stand_in_for(const std::string& value) const {
  constexpr std::size_t most_variants = 200;
  if (made_up_.contains(value) && !values_.contains(value)) return value;
  const auto [entry, is_new] = stand_ins_.try_emplace(value);
  if (!is_new) return entry->second;
  std::string& made = entry->second;
  for (std::size_t variant = 0; variant < most_variants; ++variant) {
    made = shape_of(value, variant);
    if (made != value && made_up_.insert(made).second) break;
  }
  return made;
}

}  // namespace membisect
