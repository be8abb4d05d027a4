#include "reports/terminal_progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "reports/text_report.hpp"

namespace membisect {
namespace {

bool is_capable_terminal() {
  const char* kind = std::getenv("TERM");
  // There is no colour to leave out, but those who ask for none want plain text.
  const char* plain = std::getenv("NO_COLOR");
  if (plain != nullptr && *plain != '\0') return false;
  return isatty(STDERR_FILENO) != 0 && kind != nullptr && std::string_view(kind) != "dumb";
}

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col : 80;
}

}  // namespace

TerminalProgress::TerminalProgress() : redraws_(is_capable_terminal()) {}

void TerminalProgress::activity(const std::string& text) {
  if (!redraws_) return note(text);
  clear();
  // A line that wrapped could not be taken back.
  std::fputs(printable(text + " ...").substr(0, terminal_width() - 1).c_str(), stderr);
  activity_shown_ = true;
}

void TerminalProgress::note(const std::string& text) {
  clear();
  std::fputs((printable(text) + "\n").c_str(), stderr);
}

void TerminalProgress::clear() {
  if (activity_shown_) std::fputs("\r\033[K", stderr);
  activity_shown_ = false;
}

}  // namespace membisect
