add_subdirectory(probe)
add_custom_target(injected DEPENDS probe files)

set(NVIDIA_HEADERS ${PROJECT_SOURCE_DIR}/build/nvidia-headers CACHE PATH "Where ci/setup put NVIDIA's headers")
if(EXISTS ${NVIDIA_HEADERS}/headers.txt)
  add_subdirectory(virtual_gpu)
  add_dependencies(injected virtual_device)
else()
  message(WARNING "Building without the virtual GPU: run ci/setup to fetch NVIDIA's headers.")
endif()

# Files that the source no longer has must not stay installed.
file(REMOVE_RECURSE ${MEMBISECT_SUPPORT_DIR}/agent ${MEMBISECT_SUPPORT_DIR}/libtorch)
file(GLOB_RECURSE agent CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} agent/*.py)
foreach(file IN LISTS agent)
  configure_file(${file} ${MEMBISECT_SUPPORT_DIR}/${file} COPYONLY)
endforeach()

membisect_part(recording_format FOLDERS recording_format PRIVATE ${ZSTD_ARCHIVE})

# The recorder and the replayer are installed as source, with all that they need but LibTorch.
set(plugins ${MEMBISECT_SUPPORT_DIR}/libtorch)
configure_file(${ZSTD_ARCHIVE} ${plugins}/libzstd.a COPYONLY)
configure_file(${ZSTD_INCLUDE_DIR}/zstd.h ${plugins}/zstd.h COPYONLY)
if(EXISTS ${ZSTD_INCLUDE_DIR}/zstd_errors.h)
  configure_file(${ZSTD_INCLUDE_DIR}/zstd_errors.h ${plugins}/zstd_errors.h COPYONLY)
endif()
configure_file(libtorch/replay.py ${plugins}/replay.py COPYONLY)
file(GLOB plugin_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} libtorch/*.?pp recording_format/*.?pp)
foreach(file IN LISTS plugin_files)
  configure_file(${file} ${plugins}/harness/injected/${file} COPYONLY)
endforeach()

# Writes NAME.cpp, which includes the sources, so that LibTorch's headers are read once.
function(libtorch_plugin name)
  set(text "")
  list(TRANSFORM ARGN PREPEND libtorch/)
  foreach(source recording_format/contents recording_format/encoding recording_format/file libtorch/settings
      libtorch/tensors ${ARGN})
    string(APPEND text "#include \"harness/injected/${source}.cpp\"\n")
  endforeach()
  file(CONFIGURE OUTPUT ${plugins}/${name}.cpp CONTENT "${text}")
endfunction()

libtorch_plugin(recorder call_reader recorder recorder_entry tracker)
libtorch_plugin(replayer caller player replayer_entry replay_state)

# Never built: it tells the linter how to read them.
if(EXISTS ${PROJECT_BINARY_DIR}/libtorch-headers)
  sources_in(sources libtorch)
  add_library(plugins_to_lint OBJECT EXCLUDE_FROM_ALL ${sources})
  target_include_directories(plugins_to_lint PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(plugins_to_lint SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/libtorch-headers/include)
  target_compile_definitions(plugins_to_lint PRIVATE NDEBUG)
  set_target_properties(plugins_to_lint PROPERTIES CXX_STANDARD 17)
endif()
