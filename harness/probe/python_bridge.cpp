// Starts the Python agent and gives it the probe's functions. The way in is an audit hook, which unlike
// sitecustomize survives -I, -E, -S and the user's own sitecustomize. CPython is reached through dlsym and
// opaque pointers, so one build serves every version.

#include "harness/probe/python_bridge.hpp"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "harness/probe/interpose.hpp"
#include "harness/probe/loops.hpp"
#include "harness/probe/sampler.hpp"
#include "harness/probe/series_file.hpp"

namespace membisect::probe {
namespace {

struct Object;

struct Method {
  const char* name;
  Object* (*call)(Object* self, Object* argument);
  int flags;
  const char* doc;
};
constexpr int takes_tuple = 0x1;  // METH_VARARGS
constexpr int takes_one = 0x8;    // METH_O
constexpr int file_input = 257;   // Py_file_input

struct Python {
  int (*add_audit_hook)(int (*)(const char*, Object*, void*), void*);
  Object* (*build_value)(const char*, ...);
  int (*parse_tuple)(Object*, const char*, ...);
  Object* (*new_function)(Method*, Object*, Object*);
  long (*as_long)(Object*);
  int (*set_item)(Object*, const char*, Object*);
  Object* (*get_item)(Object*, const char*);
  Object* (*run_string)(const char*, int, Object*, Object*, void*);
  Object* (*add_module)(const char*);
  Object* (*module_dict)(Object*);
  Object* (*eval_code)(Object*, Object*, Object*);
  void (*incref)(Object*);
  void (*raise)(Object*);
  void (*print_error)();
  int (*allocator_statistics)(FILE*);
  Object** system_exit;
  Object* true_object;
  Object* none;
} python;

bool find_python() {
  const auto find = [](auto& pointer, const char* name) { return find_symbol(pointer, RTLD_DEFAULT, name); };
  if (!find(python.add_audit_hook, "PySys_AddAuditHook")) return false;
  find(python.allocator_statistics, "_PyObject_DebugMallocStats");
  return find(python.build_value, "Py_BuildValue") && find(python.parse_tuple, "PyArg_ParseTuple") &&
         find(python.new_function, "PyCFunction_NewEx") && find(python.as_long, "PyLong_AsLong") &&
         find(python.set_item, "PyDict_SetItemString") && find(python.get_item, "PyDict_GetItemString") &&
         find(python.run_string, "PyRun_StringFlags") && find(python.add_module, "PyImport_AddModule") &&
         find(python.module_dict, "PyModule_GetDict") && find(python.eval_code, "PyEval_EvalCode") &&
         find(python.incref, "Py_IncRef") && find(python.raise, "PyErr_SetNone") &&
         find(python.print_error, "PyErr_Print") && find(python.system_exit, "PyExc_SystemExit") &&
         find(python.true_object, "_Py_TrueStruct") && find(python.none, "_Py_NoneStruct");
}

/// False when the interpreter has an allocator of its own that gives no such figure.
bool count_python_objects() {
  static std::array<char, 16384> report;
  static FILE* stream = nullptr;
  if (python.allocator_statistics == nullptr) return false;
  if (stream == nullptr) stream = fmemopen(report.data(), report.size(), "w");
  if (stream == nullptr) return false;
  rewind(stream);
  // With PYTHONMALLOC=malloc there is nothing to report, and malloc has counted the objects.
  if (python.allocator_statistics(stream) == 0) return true;
  fflush(stream);
  const char* line = strstr(report.data(), "# bytes in allocated blocks");
  if (line != nullptr) set_python_object_bytes(next_number(line));
  return line != nullptr;
}

void refresh() { count_python_objects(); }

Object* done() {
  python.incref(python.true_object);
  return python.true_object;
}

Object* on_enter(Object* id, Object* /*marks*/) {
  enter_loop(python.as_long(id));
  return done();
}

Object* on_iterate(Object* id, Object* /*marks*/) {
  iterate_loop(python.as_long(id), refresh);
  return done();
}

Object* on_add_loop(Object* /*self*/, Object* arguments) {
  static Method enter{"enter", on_enter, takes_one};
  static Method iterate{"iterate", on_iterate, takes_one};
  const char* kind = nullptr;
  const char* path = nullptr;
  const char* function = nullptr;
  long line = 0;
  if (python.parse_tuple(arguments, "sysl", &kind, &path, &function, &line) == 0) return nullptr;
  const std::int64_t number = add_loop(kind, path, function, line);
  if (number < 0) return python.build_value("");
  Object* id = python.build_value("l", static_cast<long>(number));
  return python.build_value("NN", python.new_function(&enter, id, nullptr),
                            python.new_function(&iterate, id, nullptr));
}

Object* on_note(Object* /*self*/, Object* arguments) {
  const char* kind = nullptr;
  const char* name = nullptr;
  const char* path = nullptr;
  if (python.parse_tuple(arguments, "syy", &kind, &name, &path) == 0) return nullptr;
  record(kind, {}, {name, path});
  return done();
}

Object* on_begin_import(Object* /*self*/, Object* /*arguments*/) {
  refresh();
  begin_import();
  return done();
}

Object* on_end_import(Object* /*self*/, Object* /*arguments*/) {
  refresh();
  end_import();
  return done();
}

Object* on_finish(Object* /*self*/, Object* /*arguments*/) {
  refresh();
  sample();
  stop_sampling();
  return done();
}

// Loads the agent by path, with only the standard library in sight, and leaves no trace in sys.path.
constexpr const char* bootstrap = R"(
import sys, _frozen_importlib as machinery, _frozen_importlib_external as external
saved = sys.path[:], sys.dont_write_bytecode
sys.path[:] = [entry for entry in sys.path if entry.startswith((sys.base_prefix, sys.base_exec_prefix))]
sys.dont_write_bytecode = True
try:
    folder = folder.decode(sys.getfilesystemencoding(), "surrogateescape")
    spec = external.spec_from_file_location("_membisect", folder + "/__init__.py")
    agent = sys.modules[spec.name] = machinery.module_from_spec(spec)
    spec.loader.exec_module(agent)
finally:
    sys.path[:], sys.dont_write_bytecode = saved
program = agent.start(type(sys.implementation)(**native), event, arguments)
)";

/// The program's main code with its loops marked, or null when Python should start it as usual.
Object* start_agent(const char* event, Object* arguments) {
  static std::array<Method, 5> methods{{{"add_loop", on_add_loop, takes_tuple},
                                        {"note", on_note, takes_tuple},
                                        {"begin_import", on_begin_import, takes_tuple},
                                        {"end_import", on_end_import, takes_tuple},
                                        {"finish", on_finish, takes_tuple}}};
  const char* folder = getenv("MEMBISECT_AGENT");
  if (folder == nullptr) return nullptr;
  if (!count_python_objects()) record("unmeasured", {}, {"Python's small objects"});
  Object* native = python.build_value("{}");
  for (Method& method : methods)
    python.set_item(native, method.name, python.new_function(&method, nullptr, nullptr));
  Object* scope = python.build_value("{sNsysssOsO}", "native", native, "folder", folder, "event", event,
                                     "arguments", arguments, "__builtins__", python.add_module("builtins"));
  if (python.run_string(bootstrap, file_input, scope, scope, nullptr) == nullptr) {
    python.print_error();
    return nullptr;
  }
  Object* program = python.get_item(scope, "program");
  return program == python.none ? nullptr : program;
}

int on_audit_event(const char* event, Object* arguments, void* /*data*/) {
  static bool started = false;
  if (started || strncmp(event, "cpython.run_", 12) != 0) return 0;
  started = true;
  Object* program = start_agent(event, arguments);
  if (program == nullptr) return 0;
  // Run from here, the program has no frame of ours beneath it. Failing the event then makes Python end as it
  // would have: with the program's exception, or quietly on SystemExit.
  Object* globals = python.module_dict(python.add_module("__main__"));
  if (python.eval_code(program, globals, globals) != nullptr) python.raise(*python.system_exit);
  return -1;
}

}  // namespace

void attach_to_python() {
  if (find_python()) python.add_audit_hook(on_audit_event, nullptr);
}

}  // namespace membisect::probe
