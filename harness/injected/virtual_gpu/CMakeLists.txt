# The tests' driver is made by this too.
function(virtual_gpu_library name soname)
  add_library(${name} MODULE ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(${name} SYSTEM PRIVATE ${NVIDIA_HEADERS}/cuda13)
  set_source_files_properties(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/properties_12.cpp
    PROPERTIES INCLUDE_DIRECTORIES ${NVIDIA_HEADERS}/cuda12)
  # Like the probe, it is loaded into processes that bring their own libstdc++ or none. Calls between its own
  # functions stay inside, so that the probe sees each of the program's calls once.
  target_compile_options(${name} PRIVATE
    -fno-exceptions -fno-rtti -fno-threadsafe-statics -ftls-model=initial-exec -Wno-deprecated-declarations)
  target_link_options(${name} PRIVATE LINKER:-z,defs LINKER:-Bsymbolic LINKER:-soname,${soname}
    LINKER:--version-script,${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  target_link_libraries(${name} PRIVATE -Wl,--push-state,--no-as-needed -l:libdl.so.2 -Wl,--pop-state)
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF LINKER_LANGUAGE C)
endfunction()

sources_in(sources .)
virtual_gpu_library(virtual_device libmembisect_virtual_gpu.so ${sources})
set_target_properties(virtual_device PROPERTIES
  OUTPUT_NAME membisect_virtual_gpu LIBRARY_OUTPUT_DIRECTORY ${MEMBISECT_SUPPORT_DIR})
set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")

# The calls that a program may look up by name.
set(calls "")
foreach(header cuda.h cuda_runtime_api.h nvml.h nvrtc.h)
  file(STRINGS ${NVIDIA_HEADERS}/cuda13/${header} lines
    REGEX "(CUDAAPI|CUDARTAPI|DECLDIR|^nvrtcResult) +(cu|nv)|^ *#define +(cu[A-Z]|nvml[A-Z])")
  string(REGEX MATCHALL "(API|DIR|Result|define) +(cu|nv)[A-Za-z0-9_]+|(cu|nvml)[A-Z][A-Za-z0-9]+_v[0-9][ ;)]" names "${lines}")
  list(APPEND calls ${names})
endforeach()
list(TRANSFORM calls REPLACE "^(API|DIR|Result|define) +|[ )]$" "")
list(REMOVE_DUPLICATES calls)
list(JOIN calls "\n" calls)
file(CONFIGURE OUTPUT ${MEMBISECT_SUPPORT_DIR}/virtual_gpu_calls.txt CONTENT "@calls@" @ONLY)
