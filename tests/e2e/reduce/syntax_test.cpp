#include "bisect/reduce/syntax/merge.hpp"
#include "bisect/reduce/syntax/printer.hpp"
#include "bisect/reduce/syntax/runtime_trace.hpp"
#include "bisect/reduce/syntax/tidy.hpp"
#include "tests/support/sandbox.hpp"

namespace membisect {
namespace {

class PythonSyntax : public Sandbox {
 protected:
  [[nodiscard]] std::string output_of(const std::string& source, const Words& arguments = {}) const {
    write_file(outside / "script.py", source);
    Command python{{TEST_PYTHON, outside / "script.py"}, variables, folder};
    python.arguments.insert(python.arguments.end(), arguments.begin(), arguments.end());
    const Output output = run_captured(python);
    EXPECT_TRUE(output.status.succeeded()) << output.errors << source.substr(0, 2000);
    return output.out;
  }

  [[nodiscard]] std::vector<python::Node> parsed(const Words& sources) const {
    const std::string output = output_of(python::exporter_of(sources));
    std::vector<python::Node> trees;
    for (const std::string_view told : python::told_in(output)) trees.push_back(python::tree_from(told));
    return trees;
  }
};

TEST_F(PythonSyntax, PrintingKeepsTheMeaningOfTheStandardLibrary) {
  // Imports are split and f-strings become calls, so those are left out of the comparison.
  constexpr const char* dump = R"(import ast, sys
class Plain(ast.NodeTransformer):
    def visit_Import(self, node): return None
    def visit_JoinedStr(self, node): return ast.Name("text")
    def visit_Constant(self, node): return ast.Constant(node.value)
    def visit_Call(self, node):
        is_format = getattr(node.func, "attr", "") == "format" and isinstance(node.func.value, ast.Constant)
        return ast.Name("text") if is_format else self.generic_visit(node)
    visit_ImportFrom = visit_Import
print(ast.dump(Plain().visit(ast.parse(open(sys.argv[1], "rb").read()))).replace("), ", "),\n"))
)";
  const fs::path library = output_of("import os; print(os.path.dirname(os.__file__), end='')");
  for (const char* name : {"contextlib.py", "fractions.py", "asyncio/locks.py", "dataclasses.py"}) {
    write("printed.py", listing_of(parsed({read_file(library / name)}).at(0)).text);
    EXPECT_TRUE(output_of(dump, {"printed.py"}) == output_of(dump, {library / name})) << name;
  }
}

TEST_F(PythonSyntax, MergedModulesDoWhatTheyDidApart) {
  const StringMap files{
      {"a.py",
       "import pkg.sizes as sizes\nfrom pkg import helper as aid, sizes as again\nfrom other import *\n"
       "scale = 2\nsizes.scale += 1\nprint(f'{aid(scale):>4}', again.scale, helper(), __name__)\n"},
      {"other.py", "import importlib\ndef helper():\n    return importlib.import_module('pkg.late').word\n"},
      {"pkg/__init__.py", "from .sizes import helper\n"},
      {"pkg/late.py", "word = 'late'\n"},
      {"pkg/sizes.py",
       "scale = 10\ndef helper(n):\n    return n * scale\nif __name__ == '__main__':\n    print('no')\n"}};
  std::vector<python::Module> modules;
  for (const auto& [path, source] : files) modules.push_back({path, parsed({source}).at(0)});
  python::Node program = merged(modules, {"pkg", "other"});
  tidy(program);
  EXPECT_EQ(output_of(listing_of(program).text), "  22 11 late __main__\n");
}

}  // namespace
}  // namespace membisect
