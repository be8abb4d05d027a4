#include "harness/analysis/secrets/recognition.hpp"

#include <algorithm>

#include "model/text.hpp"

namespace membisect {
namespace {

/// Checked against the rules of gitleaks. A longer prefix comes before a shorter one that it begins with.
constexpr std::string_view vendor_prefixes =
    "hf_ api_org_ sk-ant-api03- sk-ant-admin01- sk-proj- sk-svcacct- sk-admin- sk- pplx- "  // models
    "ghp_ gho_ ghs_ ghu_ ghr_ github_pat_ glpat- gldt- glrt- glcbt- glptt- gloas- glsoat- glagent- glft- "
    "glffct- glimt- GR1348941 sgp_ "                                                              // source
    "AKIA ASIA ABIA ACCA ABSK AIza LTAI dapi dop_v1_ doo_v1_ dor_v1_ HRKU- fo1_ fm2_ sha256~ "    // clouds
    "pypi- npm_ rubygems_ AKCp cmVmd CLOJARS_ "                                                   // packages
    "xoxa- xoxb- xoxe- xoxo- xoxp- xoxr- xoxs- xapp- SG. xkeysib- ntn_ lin_api_ PMAK- "           // messages
    "sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_ sq0atp- shpat_ shpca_ shppa_ shpss_ "  // payments
    "hvs. hvb. dp.pt. ops_ AGE-SECRET-KEY- pul- pnu_ pscale_tkn_ pscale_pw_ pscale_oauth_ "       // vaults,
                                                                                                  // services
    "glc_ glsa_ sntrys_ sntryu_ dt0c01. eyJ";  // monitoring, and JSON web tokens

/// In lower case, and without numbers.
std::vector<std::string> words_of_name(std::string_view name) {
  std::string spaced;
  for (std::size_t at = 0; at < name.size(); ++at) {
    const bool follows_lower = at > 0 && is_lower(name[at - 1]);
    const bool precedes_lower = at + 1 < name.size() && is_lower(name[at + 1]);
    if (is_upper(name[at]) && (follows_lower || precedes_lower)) spaced += ' ';
    spaced += is_upper(name[at]) || is_lower(name[at]) ? name[at] : ' ';
  }
  std::vector<std::string> words;
  for (const std::string_view word : split(spaced, ' ')) {
    if (!word.empty()) words.push_back(lowercase(word));
  }
  return words;
}

enum class Hint : std::uint8_t {
  none,
  weak,      // also the name of harmless words, as `key` is
  token,     // also the name of harmless numbers
  password,  // whatever its value
};

Hint hint_in_word(const std::string& word, const std::string& before) {
  const auto ends_with_any = [&](std::string_view endings) {
    return std::ranges::any_of(split(endings, ' '),
                               [&](std::string_view end) { return word.ends_with(end); });
  };
  if (ends_with_any("password passwords passwd passphrase passcode pwd secret secrets") ||
      is_among(word, "pin pincode otp cvv psk"))
    return Hint::password;
  if (word == "pw" ||
      (word.ends_with("pass") && !is_among(word, "bypass compass lowpass highpass bandpass multipass")))
    return is_among(before, "forward backward first second single one two per n num low high band")
               ? Hint::none
               : Hint::token;
  if (word.ends_with("token")) {
    return is_among(before,
                    "eos bos eot pad padding unk unknown mask sep cls special start end stop next last first "
                    "new image video audio blank prefix suffix placeholder delimiter max min num n per")
               ? Hint::none
               : Hint::token;
  }
  if (ends_with_any("apikey accesskey secretkey privatekey authkey credential credentials") ||
      is_among(word, "creds auth authorization bearer") ||
      (is_among(word, "key keys") &&
       is_among(before, "api access private license licence signing encryption master account ssh app")))
    return Hint::token;
  if (word == "pat") return before.empty() ? Hint::none : Hint::token;
  if (word.ends_with("key") &&
      is_among(before, "sort cache metric monitor label text input output state dict column"))
    return Hint::none;
  return word.ends_with("key") || is_among(word, "login sig signature cookie salt sas jwt hmac") ? Hint::weak
                                                                                                 : Hint::none;
}

Hint hint_in(std::string_view name) {
  const std::vector<std::string> words = words_of_name(name);
  // What is said of a secret is none.
  if (words.empty() || name == "PWD" || name == "OLDPWD" ||
      is_among(words.back(),
               "file path dir folder url uri endpoint sock name names id ids type types kind len length size "
               "count limit budget index dim env var field prompt pattern mode method memory dropout error"))
    return Hint::none;
  Hint hint = Hint::none;
  const bool ends_vaguely = is_among(words.back(), "value str string code number prod dev test default");
  for (std::size_t at = 0; at < words.size(); ++at) {
    const Hint own = hint_in_word(words[at], at > 0 ? words[at - 1] : "");
    // In token_pooling and pin_memory_device, the last word says what the value is.
    const bool is_main = at + 1 == words.size() || ends_vaguely || contains(words[at], "passw");
    hint = std::max(hint, is_main ? own : std::min(own, Hint::weak));
  }
  return hint;
}

bool stands_for_another(std::string_view value) {
  const auto is_between = [&](char open, char close) {
    return value.front() == open && value.back() == close;
  };
  const std::string_view extension = value.substr(std::min(value.size(), value.rfind('.')));
  const bool is_variable = value[0] == '$' && std::ranges::all_of(value.substr(1), [](char byte) {
                             return is_upper(byte) || contains("_{}", std::string_view(&byte, 1));
                           });
  return is_between('<', '>') || is_variable ||
         ((is_between('{', '}') || is_between('[', ']')) && end_of_run(value, 1, "_") + 1 == value.size()) ||
         is_among(extension, ".json .txt .yaml .yml .toml .ini .cfg .env .pem .key .py") ||
         is_among(lowercase(value),
                  "true false none null auto bearer basic token password secret test utf-8");
}

}  // namespace

bool names_secret(std::string_view name) { return hint_in(name) != Hint::none; }

bool surely_names_secret(std::string_view name) { return hint_in(name) > Hint::weak; }

bool names_password(std::string_view name) { return hint_in(name) == Hint::password; }

bool is_named_secret(std::string_view name, std::string_view value) {
  constexpr std::size_t shortest = 4;
  constexpr std::size_t longest_harmless_number = 6;
  const Hint hint = hint_in(name);
  if (hint == Hint::none || value.size() < shortest || stands_for_another(value)) return false;
  if (hint == Hint::password) return true;
  if (value.find_first_not_of("0123456789.-") == std::string_view::npos)
    return value.size() > longest_harmless_number;
  if (hint == Hint::token) return value.size() > shortest + 1 || !std::ranges::all_of(value, is_lower);
  // Nor is a sentence, a piece of code or a constant's name.
  return value.size() >= 2 * shortest && !is_plain_word(value) &&
         value.find_first_of(" ([{") == std::string_view::npos &&
         value.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_") != std::string_view::npos;
}

bool names_digest(std::string_view name) {
  return std::ranges::any_of(words_of_name(name), [](const std::string& word) {
    return is_among(word, "rev revision commit sha md hash digest checksum fingerprint");
  });
}

std::size_t vendor_prefix_of(std::string_view word) {
  constexpr std::size_t shortest_rest = 16;
  static const std::vector<std::string_view> prefixes = split(vendor_prefixes, ' ');
  if (word.size() <= shortest_rest) return 0;
  for (const std::string_view prefix : prefixes) {
    if (!word.starts_with(prefix) || word.size() < prefix.size() + shortest_rest) continue;
    // Names such as hf_hub_download_timeout and ASIA_PACIFIC_REGION_NAME are made of short words.
    for (std::size_t at = prefix.size(); at < word.size(); at = end_of_run(word, at) + 1) {
      const std::string_view run = word.substr(at, end_of_run(word, at) - at);
      const bool is_mixed = std::ranges::any_of(run, is_digit) || std::ranges::any_of(run, is_upper);
      if (run.size() >= shortest_rest || (is_mixed && run.size() >= 10)) return prefix.size();
    }
  }
  return 0;
}

bool looks_random(std::string_view run) {
  constexpr std::size_t shortest = 16;
  if (run.size() < shortest || is_number(run)) return false;
  // A name in camel case has few digits, and several small letters after each capital.
  std::size_t capitals = 0;
  for (std::size_t at = 1; at < run.size(); ++at)
    capitals += is_upper(run[at]) && !is_upper(run[at - 1]) ? 1 : 0;
  return std::ranges::count_if(run, is_digit) >= 4 || 4 * capitals > run.size();
}

bool may_be_password(std::string_view text) {
  constexpr std::size_t shortest = 8;
  for (std::size_t at = 0; at < text.size(); at = end_of_run(text, at, "!#$&*") + 1) {
    const std::string_view run = text.substr(at, end_of_run(text, at, "!#$&*") - at);
    if (run.size() >= shortest && std::ranges::any_of(run, is_digit) && !is_plain_word(run) &&
        !is_hexadecimal(run))
      return true;
  }
  return false;
}

bool is_plain_word(std::string_view text) {
  return end_of_run(text, 0, "_-./ ") == text.size() && std::ranges::count_if(text, is_digit) <= 2 &&
         std::ranges::count_if(text, is_upper) <= (!text.empty() && is_upper(text[0]) ? 1 : 0);
}

bool is_hexadecimal(std::string_view text) {
  return text.find_first_not_of("0123456789abcdefABCDEF-") == std::string_view::npos;
}

bool is_number(std::string_view text) { return !text.empty() && std::ranges::all_of(text, is_digit); }

std::size_t end_of_run(std::string_view text, std::size_t from, std::string_view others) {
  while (from < text.size() &&
         (is_alphanumeric(text[from]) || others.find(text[from]) != std::string_view::npos))
    ++from;
  return from;
}

bool is_among(std::string_view word, std::string_view list) {
  for (std::size_t start = 0, end = 0; start < list.size(); start = end + 1) {
    end = std::min(list.find(' ', start), list.size());
    if (list.substr(start, end - start) == word) return true;
  }
  return false;
}

}  // namespace membisect
