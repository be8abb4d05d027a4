#pragma once

#include <string_view>

namespace membisect {

// Whether one name or one value is that of a secret.

/// By its words, so that HF_TOKEN, apiKey and PGPASSWORD are, and TOKENIZERS_PARALLELISM and eos_token are
/// not.
bool names_secret(std::string_view name);

/// Not such as `key` and `signature`.
bool surely_names_secret(std::string_view name);

/// Nor such as `token`, which may be given a harmless word or number.
bool names_password(std::string_view name);

/// Whether the name says that the value is a secret, and the value can be one: `key="loss"` is none.
bool is_named_secret(std::string_view name, std::string_view value);

/// Such as `revision` and `sha256`, whose values look random and are public.
bool names_digest(std::string_view name);

/// The length of the vendor's prefix with which a token begins, or 0 for what is no such token.
std::size_t vendor_prefix_of(std::string_view word);

/// For a run of letters and digits.
bool looks_random(std::string_view run);

/// Whether it has a word such as `hunter2024`. So has `ResNet50`, so this is no reason to break a program.
bool may_be_password(std::string_view text);

/// Such as `loss`, `val/top1` and `learning_rate`.
bool is_plain_word(std::string_view text);

bool is_hexadecimal(std::string_view text);
bool is_number(std::string_view text);

inline bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }
inline bool is_upper(char byte) { return byte >= 'A' && byte <= 'Z'; }
inline bool is_lower(char byte) { return byte >= 'a' && byte <= 'z'; }
inline bool is_alphanumeric(char byte) { return is_digit(byte) || is_upper(byte) || is_lower(byte); }

/// Where the run of letters, digits and `others` that starts at `from` ends.
std::size_t end_of_run(std::string_view text, std::size_t from, std::string_view others = "");

/// Whether `word` is one of a list that has a space between its words.
bool is_among(std::string_view word, std::string_view list);

}  // namespace membisect
