sources_in(sources files)
add_library(probe_files OBJECT ${sources})
# The hook of dlopen needs its last call made a jump, in every build type.
target_compile_options(probe_files PRIVATE -O2)

sources_in(sources . cuda python tracing)
add_library(probe MODULE ${sources} $<TARGET_OBJECTS:probe_files>)
embed(probe python/bootstrap.py)

# For a run that is isolated and not measured.
add_library(files MODULE $<TARGET_OBJECTS:probe_files>)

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
