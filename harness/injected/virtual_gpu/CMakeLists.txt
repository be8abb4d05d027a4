sources_in(sources .)
add_library(virtual_device MODULE ${sources})
target_include_directories(virtual_device PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(virtual_device SYSTEM PRIVATE ${NVIDIA_HEADERS}/cuda13)
set_source_files_properties(properties_12.cpp PROPERTIES INCLUDE_DIRECTORIES ${NVIDIA_HEADERS}/cuda12)
# Like the probe, it is loaded into processes that bring their own libstdc++ or none. Calls between its own
# functions stay inside, so that the probe sees each of the program's calls once.
target_compile_options(virtual_device PRIVATE
  -fno-exceptions -fno-rtti -fno-threadsafe-statics -ftls-model=initial-exec -Wno-deprecated-declarations)
target_link_options(virtual_device PRIVATE
  LINKER:-z,defs LINKER:-Bsymbolic LINKER:-soname,libmembisect_virtual_gpu.so
  LINKER:--version-script,${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_libraries(virtual_device PRIVATE -Wl,--push-state,--no-as-needed -l:libdl.so.2 -Wl,--pop-state)
set_target_properties(virtual_device PROPERTIES UNITY_BUILD OFF
  LINKER_LANGUAGE C OUTPUT_NAME membisect_virtual_gpu LIBRARY_OUTPUT_DIRECTORY ${MEMBISECT_SUPPORT_DIR})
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
