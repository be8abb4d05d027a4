add_library(probe MODULE
  block_sizes.cpp file_hooks.cpp gauges.cpp heap_hooks.cpp heap_size.cpp lifecycle.cpp loops.cpp mapping_hooks.cpp
  python_api.cpp python_bridge.cpp python_objects.cpp sampler.cpp series_file.cpp tensor_hooks.cpp write_guard.cpp
  cuda/allocator_hooks.cpp cuda/cards.cpp cuda/devices.cpp cuda/libraries.cpp cuda/nccl_hooks.cpp cuda/runtime_hooks.cpp
  diagnosis/diagnosis.cpp diagnosis/ledger.cpp diagnosis/line_tracer.cpp diagnosis/object_hooks.cpp)
target_include_directories(probe PRIVATE ${PROJECT_SOURCE_DIR})
# It is loaded into other people's processes, which bring their own libstdc++ or none.
target_compile_options(probe PRIVATE
  -fno-exceptions -fno-rtti -fno-threadsafe-statics -fvisibility=hidden -ftls-model=initial-exec
  -fasynchronous-unwind-tables -U_FORTIFY_SOURCE)
target_link_options(probe PRIVATE LINKER:-z,defs LINKER:-z,now)
target_link_libraries(probe PRIVATE -Wl,--push-state,--no-as-needed -l:libdl.so.2 -Wl,--pop-state)
set_target_properties(probe PROPERTIES
  UNITY_BUILD OFF LINKER_LANGUAGE C OUTPUT_NAME membisect_probe LIBRARY_OUTPUT_DIRECTORY ${MEMBISECT_SUPPORT_DIR})
set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")

foreach(file __init__.py adapters.py examiner.py imports.py loops.py recording.py references.py)
  configure_file(agent/${file} ${MEMBISECT_SUPPORT_DIR}/agent/${file} COPYONLY)
endforeach()
