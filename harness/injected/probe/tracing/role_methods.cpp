#include "harness/injected/probe/tracing/role_methods.hpp"

#include "harness/injected/probe/series_file.hpp"
#include "harness/injected/probe/tracing/allocation_table.hpp"

namespace membisect::probe {
namespace {

Object* truth_of(bool value) { return python.build_value("i", value ? 1 : 0); }

Object* on_lacks_role(Object* /*self*/, Object* arguments) {
  void* block = nullptr;
  if (python.parse_tuple(arguments, "k", &block) == 0) return nullptr;
  return truth_of(table.origin_without_role(block).has_value());
}

Object* on_set_role(Object* /*self*/, Object* arguments) {
  void* block = nullptr;
  int role = 0;
  if (python.parse_tuple(arguments, "ki", &block, &role) == 0) return nullptr;
  if (table.origin_without_role(block)) table.set_role(block, static_cast<BlockRole>(role));
  return done();
}

Object* on_lacks_holder(Object* /*self*/, Object* arguments) {
  void* block = nullptr;
  if (python.parse_tuple(arguments, "k", &block) == 0) return nullptr;
  const auto origin = table.origin_without_role(block);
  return truth_of(origin && needs_holder(*origin));
}

Object* on_name_holder(Object* /*self*/, Object* arguments) {
  void* block = nullptr;
  const char* holder = nullptr;
  if (python.parse_tuple(arguments, "ky", &block, &holder) == 0) return nullptr;
  if (const auto origin = table.origin_without_role(block)) name_holder(*origin, holder);
  return done();
}

Object* on_name_module(Object* /*self*/, Object* arguments) {
  void* code = nullptr;
  const char* name = nullptr;
  if (python.parse_tuple(arguments, "ky", &code, &name) == 0) return nullptr;
  name_module(code, name);
  return done();
}

Object* on_capturing(Object* /*self*/, Object* arguments) {
  int is_capturing = 0;
  if (python.parse_tuple(arguments, "p", &is_capturing) == 0) return nullptr;
  table.set_capturing(is_capturing != 0);
  return done();
}

Object* on_loaded(Object* /*self*/, Object* arguments) {
  const char* path = nullptr;
  if (python.parse_tuple(arguments, "y", &path) == 0) return nullptr;
  record("loaded", {}, {path});
  return done();
}

}  // namespace

std::span<Method> role_methods() {
  static std::array<Method, 7> methods{{{"lacks_role", on_lacks_role, takes_tuple},
                                        {"set_role", on_set_role, takes_tuple},
                                        {"lacks_holder", on_lacks_holder, takes_tuple},
                                        {"name_holder", on_name_holder, takes_tuple},
                                        {"name_module", on_name_module, takes_tuple},
                                        {"capturing", on_capturing, takes_tuple},
                                        {"loaded", on_loaded, takes_tuple}}};
  return methods;
}

}  // namespace membisect::probe
