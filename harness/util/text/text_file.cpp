#include "harness/util/text/text_file.hpp"

#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <boost/algorithm/string/replace.hpp>

#include "model/units.hpp"

namespace membisect {

Expected<std::string> read_text_file(const fs::path& path) {
  auto bytes = try_read_file(path);
  if (!bytes) return bytes;
  if (std::ssize(*bytes) > 1024 * mib) return failed(path.string() + " has over 1 GiB");
  const auto size = static_cast<std::int32_t>(bytes->size());
  std::int32_t mark = 0;
  UErrorCode status = U_ZERO_ERROR;
  const char* encoding = ucnv_detectUnicodeSignature(bytes->data(), size, &mark, &status);
  std::string text;
  icu::UnicodeString(bytes->data() + mark, size - mark, encoding != nullptr ? encoding : "UTF-8")
      .toUTF8String(text);
  boost::replace_all(text, "\r\n", "\n");
  std::replace(text.begin(), text.end(), '\r', '\n');
  return text;
}

std::string read_users_text(const fs::path& path) {
  auto text = read_text_file(path);
  if (!text) throw UsageError(text.error().why + "; check the path and its permissions");
  return std::move(*text);
}

}  // namespace membisect
