#include "harness/execution/protocol/messages.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "model/text.hpp"

namespace membisect {
namespace {

constexpr std::string_view mark = "\036membisect ";

void send(char kind, const std::string& text) {
  const std::string message = fmt::format("{}{}{}\n{}", mark, kind, text.size(), text);
  for (std::string_view left = message; !left.empty();) {
    const ssize_t written = write(STDOUT_FILENO, left.data(), left.size());
    if (written < 0 && errno != EINTR) return;  // nobody listens any more
    left.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(written, 0)));
  }
}

}  // namespace

void MessageWriter::activity(const std::string& text) { send('a', text); }

void MessageWriter::note(const std::string& text) { send('n', text); }

void MessageWriter::answer(const std::string& bytes) { send('r', bytes); }

void MessageReader::relay(Progress& progress) {
  const std::string added = read_file_if_exists(file_, bytes_read_).value_or("");
  bytes_read_ += added.size();
  unread_ += added;
  for (std::size_t start = unread_.find(mark); start != std::string::npos; start = unread_.find(mark)) {
    const std::size_t head = start + mark.size();
    const std::size_t line_end = unread_.find('\n', head);
    if (line_end == std::string::npos) return;
    const std::size_t size = std::strtoull(unread_.c_str() + head + 1, nullptr, 10);
    if (unread_.size() - line_end - 1 < size) return;
    const std::string text = unread_.substr(line_end + 1, size);
    if (unread_[head] == 'a') progress.activity(text);
    if (unread_[head] == 'n') progress.note(text);
    if (unread_[head] == 'r') answer_ = text;
    noise_ += unread_.substr(0, start);
    unread_.erase(0, line_end + 1 + size);
  }
}

std::string MessageReader::noise() const {
  return last_lines(noise_ + unread_.substr(0, unread_.find(mark)), 3);
}

}  // namespace membisect
