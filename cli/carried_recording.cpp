#include "cli/carried_recording.hpp"

#include <algorithm>

#include "harness/analysis/secrets/in_text.hpp"
#include "harness/injected/recording_format/file.hpp"
#include "harness/recordings/replay.hpp"
#include "harness/util/files.hpp"

namespace membisect {
namespace {

void add_texts(const std::vector<recording::Value>& values, std::set<std::string>& texts) {
  for (const recording::Value& value : values) {
    texts.insert(value.text);
    add_texts(value.items, texts);
  }
}

std::set<std::string> texts_passed_to_operators(const std::string& file) {
  std::set<std::string> texts;
  for (const recording::Number stream : recording::Reader::streams_in(file)) {
    recording::Reader reader(file, stream);
    while (const auto event = reader.next()) {
      if (const auto* call = std::get_if<recording::Call>(&*event)) add_texts(call->arguments, texts);
    }
  }
  return texts;
}

/// A pickle holds its texts as they are, each between bytes that cannot be printed.
std::set<std::string> texts_of_snapshot(std::string_view bytes) {
  constexpr std::size_t shortest = 6;
  std::set<std::string> texts;
  for (std::size_t at = 0, end = 0; at < bytes.size(); at = ++end) {
    while (end < bytes.size() && bytes[end] >= ' ' && bytes[end] <= '~') ++end;
    if (end - at >= shortest) texts.emplace(bytes.substr(at, end - at));
  }
  return texts;
}

}  // namespace

void add_secrets_of_recording(const Workload& workload, Secrets& secrets) {
  if (workload.recording.empty() || !is_recording(workload.recording)) return;
  for (const std::string& text : texts_passed_to_operators(workload.recording)) {
    secrets.add_variable("", text);
    for (const std::string_view word : random_words_in(text)) secrets.add(word);
  }
}

Reproducer carried_recording(const Workload& workload, const Scrubber& scrub) {
  const std::string& file = workload.recording;
  if (file.empty()) return {};
  const std::string name = scrub(fs::path(file).filename());
  std::string bytes = read_file(file);
  const bool is_snapshot = !is_recording(file);
  const auto is_private = [&](const std::string& text) {
    // In a pickle, the byte of its length comes before a text, and may be a letter.
    return scrub(text) != text || (is_snapshot && scrub(text.substr(1)) != text.substr(1));
  };
  if (std::ranges::any_of(is_snapshot ? texts_of_snapshot(bytes) : texts_passed_to_operators(file),
                          is_private))
    return {.note = name + " is not in the bundle, as it has a private folder, name or secret in it"};
  return {.files = {{name, std::move(bytes)}}};
}

}  // namespace membisect
