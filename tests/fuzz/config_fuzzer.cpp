#include <sys/mman.h>
#include <unistd.h>

#include <cassert>

#include "harness/environments/spec/env_text.hpp"
#include "harness/environments/spec/requirements_file.hpp"
#include "harness/util/files.hpp"
#include "model/errors.hpp"

namespace {

void expect_answer_or_advice(const auto& read) {
  try {
    read();
  } catch (const membisect::UsageError& error) {
    assert(*error.what() != '\0');
  }
}

}  // namespace

/// Reads the input as membisect.toml, as a requirements file and as an ENV.
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  using namespace membisect;
  const std::string text(bytes, size);
  const Descriptor file(memfd_create("input", 0));
  append_to_file(file.path(), text);
  expect_answer_or_advice([&] { read_config(file.path()); });
  std::vector<std::string> requirements;
  expect_answer_or_advice([&] { add_requirement(requirements, "-r " + file.path().string(), ".", "fuzz"); });
  expect_answer_or_advice([&] { parse_env(text.substr(0, text.find('\0')), {}, "ENV"); });
  return 0;
}
