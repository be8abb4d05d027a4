#pragma once

#include <map>
#include <set>
#include <string>

namespace membisect::virtual_gpu {

/// The library that implements the calls with behaviour. Every stub library depends on it, so that a look-up
/// by one of NVIDIA's file names finds those calls too.
constexpr const char* device_library = "libmembisect_virtual_gpu.so";

enum class Behaviour {
  Succeed,       // returns 0
  CreateHandle,  // also writes a new handle through its first argument
  Refuse,        // notes its name as unsupported, and returns the library's error
  Data,          // zeros
};

struct Stub {
  Behaviour behaviour = Behaviour::Refuse;
  std::string version;
};

/// What takes the place of one of NVIDIA's files.
struct StubLibrary {
  int error = 1;
  std::set<std::string> versions;
  std::map<std::string, Stub> stubs;
};

/// The bytes of an x86-64 shared library. They are put together here because what an environment imports is
/// known only when a trial starts, where there may be no compiler.
std::string link_stubs(const std::string& soname, const StubLibrary& library);

}  // namespace membisect::virtual_gpu
