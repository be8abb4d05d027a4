add_library(probe_files OBJECT
  files/changes.cpp files/child_environment.cpp files/copies.cpp files/copying.cpp files/hook.cpp
  files/listing_hooks.cpp files/lookup.cpp files/program_hooks.cpp files/read_hooks.cpp files/renaming.cpp
  files/socket_hooks.cpp files/status.cpp files/stream_hooks.cpp files/write_hooks.cpp)
# The hook of dlopen needs its last call made a jump, in every build type.
target_compile_options(probe_files PRIVATE -O2)

add_library(probe MODULE
  block_sizes.cpp gauges.cpp heap_hooks.cpp heap_size.cpp inputs.cpp lifecycle.cpp loops.cpp mapping_hooks.cpp
  python_api.cpp python_bridge.cpp python_objects.cpp sampler.cpp series_file.cpp tensor_hooks.cpp
  cuda/allocator_hooks.cpp cuda/cards.cpp cuda/devices.cpp cuda/libraries.cpp cuda/nccl_hooks.cpp cuda/runtime_hooks.cpp
  diagnosis/diagnosis.cpp diagnosis/ledger.cpp diagnosis/line_tracer.cpp diagnosis/object_hooks.cpp
  $<TARGET_OBJECTS:probe_files>)

# For a run that is isolated and not measured.
add_library(files MODULE $<TARGET_OBJECTS:probe_files>)
add_dependencies(probe files)

foreach(target probe_files probe files)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
  # It is loaded into other people's processes, which bring their own libstdc++ or none.
  target_compile_options(${target} PRIVATE
    -fno-exceptions -fno-rtti -fno-threadsafe-statics -fvisibility=hidden -ftls-model=initial-exec
    -fasynchronous-unwind-tables -U_FORTIFY_SOURCE)
  target_link_options(${target} PRIVATE LINKER:-z,defs LINKER:-z,now)
  target_link_libraries(${target} PRIVATE -Wl,--push-state,--no-as-needed -l:libdl.so.2 -Wl,--pop-state)
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF POSITION_INDEPENDENT_CODE ON LINKER_LANGUAGE C
    OUTPUT_NAME membisect_${target} LIBRARY_OUTPUT_DIRECTORY ${MEMBISECT_SUPPORT_DIR})
endforeach()
set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")

foreach(file __init__.py adapters.py examiner.py gathering.py imports.py loops.py originals.py recording.py references.py
    serializers.py)
  configure_file(agent/${file} ${MEMBISECT_SUPPORT_DIR}/agent/${file} COPYONLY)
endforeach()
