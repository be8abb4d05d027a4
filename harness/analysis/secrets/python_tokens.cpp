#include "harness/analysis/secrets/python_tokens.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "harness/analysis/secrets/recognition.hpp"
#include "model/text.hpp"

namespace membisect {
namespace {

std::string in_utf8(unsigned code) {
  if (code < 0x80) return {static_cast<char>(code)};
  std::string bytes;
  unsigned lead = 0x80;
  for (unsigned room = 0x3F; code > room; code >>= 6, room >>= 1, lead = 0x80 | lead >> 1)
    bytes.insert(bytes.begin(), static_cast<char>(0x80 | (code & 0x3F)));
  return static_cast<char>(lead | code) + bytes;
}

std::string unescaped(std::string_view spelling, bool is_bytes) {
  constexpr std::string_view letters = "abfnrtv\\'\"";
  constexpr std::string_view meanings = "\a\b\f\n\r\t\v\\'\"";
  std::string value;
  for (std::size_t at = 0; at < spelling.size(); ++at) {
    if (spelling[at] != '\\' || at + 1 == spelling.size()) {
      value += spelling[at];
      continue;
    }
    const char mark = spelling[++at];
    const bool is_octal = mark >= '0' && mark <= '7';
    const std::size_t width = is_octal ? 3 : mark == 'x' ? 2 : mark == 'u' ? 4 : mark == 'U' ? 8 : 0;
    if (width > 0) {
      const std::string_view digits = spelling.substr(at + (is_octal ? 0 : 1), width);
      unsigned code = 0;
      const char* end =
          std::from_chars(digits.data(), digits.data() + digits.size(), code, is_octal ? 8 : 16).ptr;
      at = end - spelling.data() - 1;
      value += is_bytes ? std::string(1, static_cast<char>(code)) : in_utf8(code & 0x1FFFFF);
    } else if (const std::size_t known = letters.find(mark); known != std::string_view::npos) {
      value += meanings[known];
    } else if (mark != '\n') {
      value += {'\\', mark};
    }
  }
  return value;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<PythonToken> run() {
    while (at_ < source_.size()) read_token();
    return std::move(tokens_);
  }

 private:
  [[nodiscard]] bool is_quote(std::size_t at) const {
    return at < source_.size() && (source_[at] == '\'' || source_[at] == '"');
  }

  std::string take_to(std::size_t end) {
    const std::size_t start = std::exchange(at_, std::min(end, source_.size()));
    return std::string(source_.substr(start, at_ - start));
  }

  void read_token() {
    const char first = source_[at_];
    if (is_quote(at_)) return read_text("");
    if (first == '#') return tokens_.push_back({PythonToken::comment, take_to(source_.find('\n', at_))});
    if (is_digit(first)) return read_number();
    if (is_alphanumeric(first) || first == '_') {
      const std::string word = take_to(end_of_run(source_, at_, "_"));
      if (is_quote(at_) && is_among(lowercase(word), "r u b f t br rb fr rf"))
        return read_text(lowercase(word));
      return tokens_.push_back({PythonToken::name, word});
    }
    const std::string_view pair = source_.substr(at_, 2);
    const std::string sign = take_to(at_ + (is_among(pair, "== != := += <= >= -> \\\n") ? 2 : 1));
    if (contains("([{", sign)) ++depth_;
    if (contains(")]}", sign) && depth_ > 0) --depth_;
    if ((first == '\n' || first == ';') && depth_ == 0)
      return tokens_.push_back({PythonToken::end_of_statement});
    if (first > ' ' && first != '\\') tokens_.push_back({PythonToken::sign, sign});
  }

  void read_number() {
    const std::string spelling = take_to(end_of_run(source_, at_, "_."));
    std::string value = spelling;
    std::erase(value, '_');
    if (value.starts_with("0x")) value = std::to_string(std::strtoull(value.c_str(), nullptr, 16));
    tokens_.push_back({PythonToken::number, spelling, value});
  }

  void read_text(const std::string& prefix) {
    std::string quote(3, source_[at_]);
    if (!source_.substr(at_).starts_with(quote)) quote.resize(1);
    std::size_t end = at_ += quote.size();
    while (end < source_.size() && !source_.substr(end).starts_with(quote) &&
           (quote.size() > 1 || source_[end] != '\n'))
      end += source_[end] == '\\' ? 2 : 1;
    const std::string body = take_to(end);
    if (is_quote(at_)) at_ += quote.size();
    const auto add_piece = [&](const std::string& piece) {
      tokens_.push_back({PythonToken::text, piece,
                         contains(prefix, "r") ? piece : unescaped(piece, contains(prefix, "b"))});
    };
    std::size_t start = 0;
    for (std::size_t open = prefix.find_first_of("ft") == std::string::npos ? body.size() : body.find('{');
         open < body.size(); open = body.find('{', open)) {
      if (body[open + 1] == '{') {
        open += 2;
        continue;
      }
      const std::size_t close = std::min(body.find('}', open), body.size() - 1);
      add_piece(body.substr(start, open - start));
      tokens_.push_back({PythonToken::sign, "("});
      std::ranges::move(Lexer(std::string_view(body).substr(open + 1, close - open - 1)).run(),
                        std::back_inserter(tokens_));
      tokens_.push_back({PythonToken::sign, ")"});
      open = start = close + 1;
    }
    add_piece(body.substr(start));
  }

  std::string_view source_;
  std::size_t at_ = 0;
  int depth_ = 0;
  std::vector<PythonToken> tokens_;
};

}  // namespace

std::vector<PythonToken> python_tokens_of(std::string_view source) { return Lexer(source).run(); }

std::optional<std::string> value_of_literal(std::string_view literal) {
  if (!literal.ends_with('\'') && !literal.ends_with('"')) return std::nullopt;
  return python_tokens_of(literal).at(0).value;
}

}  // namespace membisect
