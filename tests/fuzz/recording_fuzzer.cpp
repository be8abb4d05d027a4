// A file has checksums, which random bytes never pass. So the input is tried as a file, and also as the
// events of a well-formed one.

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>

#include "harness/injected/recording_format/contents.hpp"
#include "harness/injected/recording_format/file.hpp"
#include "harness/recordings/outline.hpp"

namespace membisect::recording {
namespace {

void write_as_events(const std::string& path, std::string_view input) {
  std::ofstream(path) << first_line();
  Writer head(path, 0);
  head.write(Header{});
  head.flush();
  Writer writer(path, 1);
  Codec codec;
  while (!input.empty()) {
    const std::string_view bytes = input.substr(1, static_cast<std::uint8_t>(input[0]));
    input.remove_prefix(1 + bytes.size());
    const Event event = codec.decode(bytes);
    if (const auto* contents = std::get_if<Contents>(&event))
      values_like(*contents, static_cast<Number>(bytes.size()));
    writer.write(event);
  }
  writer.flush();
}

}  // namespace
}  // namespace membisect::recording

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace membisect::recording;
  static const std::string path = "/proc/self/fd/" + std::to_string(memfd_create("recording", 0));
  const std::string_view input(data, size);
  try {
    if (input.starts_with(file_magic))
      std::ofstream(path) << input;
    else
      write_as_events(path, input);
    outline_of(path);
  } catch (const Unreadable&) {
  }
  return 0;
}
