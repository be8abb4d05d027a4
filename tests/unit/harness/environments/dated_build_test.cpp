#include "harness/environments/install/uv.hpp"
#include "tests/support/sandbox.hpp"

namespace membisect {
namespace {

using DatedBuild = Sandbox;

// setuptools 82 no longer has pkg_resources.
TEST_F(DatedBuild, AnOldCommitGetsTheToolsOfItsDay) {
  write("setup.py",
        "import pkg_resources, setuptools\nsetuptools.setup(name='dated', version='1', "
        "py_modules=['dated'])\n");
  write("dated.py", "");
  Uv uv(outside, {});
  ASSERT_TRUE(uv.create_venv(TEST_PYTHON, outside / "venv", {}));
  PipPackage package{.url = "file://" + outside.string() + "/my%20project"};
  EXPECT_FALSE(uv.install(outside / "venv", {{"dated", package}}, ""));
  package.built_as_of = "2023-03-07T14:46:05-05:00";
  const auto installed = uv.install(outside / "venv", {{"dated", package}}, "");
  EXPECT_TRUE(installed) << installed.error().why;
}

}  // namespace
}  // namespace membisect
