find_path(ZSTD_INCLUDE_DIR zstd.h REQUIRED)
find_library(ZSTD_ARCHIVE libzstd.a REQUIRED)

set(format recording/contents.cpp recording/encoding.cpp recording/file.cpp)
membisect_part(workloads
  SOURCES ${format} fidelity.cpp recording/finishing.cpp recording/outline.cpp replay.cpp
  USES harness_system harness_verdict
  PRIVATE ${ZSTD_ARCHIVE})
membisect_part(workloads_sketch
  SOURCES sketch/cpp_project.cpp sketch/excerpt.cpp sketch/sketch.cpp sketch/writing.cpp
  USES workloads)
add_subdirectory(snapshot)

# The recorder and the replayer are installed as source, with all that they need but LibTorch.
set(companions ${MEMBISECT_SUPPORT_DIR}/libtorch)
configure_file(${ZSTD_ARCHIVE} ${companions}/libzstd.a COPYONLY)
configure_file(${ZSTD_INCLUDE_DIR}/zstd.h ${companions}/zstd.h COPYONLY)
if(EXISTS ${ZSTD_INCLUDE_DIR}/zstd_errors.h)
  configure_file(${ZSTD_INCLUDE_DIR}/zstd_errors.h ${companions}/zstd_errors.h COPYONLY)
endif()
configure_file(libtorch/replay.py ${companions}/replay.py COPYONLY)
configure_file(recording/events.hpp ${companions}/workloads/recording/events.hpp COPYONLY)

# Writes NAME.cpp, which includes the sources, so that LibTorch's headers are read once.
function(companion name)
  set(text "")
  list(TRANSFORM ARGN PREPEND libtorch/)
  foreach(source ${format} libtorch/settings.cpp libtorch/tensors.cpp ${ARGN})
    string(APPEND text "#include \"workloads/${source}\"\n")
    configure_file(${source} ${companions}/workloads/${source} COPYONLY)
    string(REPLACE .cpp .hpp header ${source})
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${header})
      configure_file(${header} ${companions}/workloads/${header} COPYONLY)
    endif()
  endforeach()
  file(CONFIGURE OUTPUT ${companions}/${name}.cpp CONTENT "${text}")
endfunction()

companion(recorder call_reader.cpp recorder.cpp recorder_entry.cpp tracker.cpp)
companion(replayer caller.cpp player.cpp replayer_entry.cpp stage.cpp)

# Never built: it tells the linter how to read them.
if(EXISTS ${PROJECT_BINARY_DIR}/libtorch-headers)
  file(GLOB all_companions libtorch/*.cpp)
  add_library(companions_to_lint OBJECT EXCLUDE_FROM_ALL ${all_companions})
  target_include_directories(companions_to_lint PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(companions_to_lint SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/libtorch-headers/include)
  target_compile_definitions(companions_to_lint PRIVATE NDEBUG)
  set_target_properties(companions_to_lint PROPERTIES CXX_STANDARD 17)
endif()
