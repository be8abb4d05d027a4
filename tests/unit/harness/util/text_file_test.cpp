#include "harness/util/text/text_file.hpp"

#include "tests/support/sandbox.hpp"

namespace membisect {
namespace {

class TextFiles : public Sandbox {
 protected:
  [[nodiscard]] std::string read_back(const std::string& bytes) const {
    write("file", bytes);
    return read_text_file(folder / "file").value();
  }
};

TEST_F(TextFiles, LeadingNulsAreNoSignOfUtf16) {
  const std::string truncated_log = std::string(3, '\0') + "CUDA out of memory\n";
  EXPECT_EQ(read_back(truncated_log), truncated_log);
}

TEST_F(TextFiles, ABadByteIsReplacedAndTheRestIsKept) {
  EXPECT_EQ(read_back("caf\xE9\r\nnumpy\r"), "caf\uFFFD\nnumpy\n");
  EXPECT_EQ(read_back(std::string("\xFF\xFEn\0p", 5)), "n\uFFFD");
}

TEST_F(TextFiles, AnUnreadableFileIsNeitherEmptyNorAbsent) {
  EXPECT_FALSE(read_file_if_exists(folder / "absent"));
  EXPECT_THROW(read_file_if_exists(folder), Failure);
  EXPECT_THROW(read_users_text(folder), UsageError);
}

}  // namespace
}  // namespace membisect
