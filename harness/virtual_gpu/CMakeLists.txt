file(READ profiles.toml profiles)
file(CONFIGURE OUTPUT profiles.toml.inc CONTENT "R\"toml(@profiles@)toml\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS profiles.toml)

membisect_part(harness_virtual_gpu
  SOURCES linkage.cpp profiles.cpp stand_ins.cpp stub_library.cpp virtual_gpu.cpp
  USES harness_system
  PRIVATE tomlplusplus::tomlplusplus)
target_include_directories(harness_virtual_gpu PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

set(NVIDIA_HEADERS ${PROJECT_SOURCE_DIR}/build/nvidia-headers CACHE PATH "Where ci/setup put NVIDIA's headers")
if(EXISTS ${NVIDIA_HEADERS}/headers.txt)
  add_subdirectory(device)
  add_dependencies(harness_virtual_gpu virtual_device)
else()
  message(WARNING "Building without the virtual GPU: run ci/setup to fetch NVIDIA's headers.")
endif()

# Inside the agent, so that its files do not count as the user's.
foreach(file __init__.py guesses.py memory.py operators.py reads.py)
  configure_file(shadow/${file} ${MEMBISECT_SUPPORT_DIR}/agent/shadow/${file} COPYONLY)
endforeach()
