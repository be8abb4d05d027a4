# The test driver: the virtual GPU behind files that membisect takes for NVIDIA's. It is never installed.
set(ideal ${PROJECT_SOURCE_DIR}/harness/injected/virtual_gpu)

sources_in(device ${ideal})
list(FILTER device EXCLUDE REGEX "/(host|nvml_[a-z]+)\\.cpp$")
virtual_gpu_library(test_device libmembisect_virtual_gpu.so ${device} host.cpp)

set(nvml ${ideal}/device_state.cpp ${ideal}/nvml_devices.cpp host.cpp nvml_uses.cpp)
virtual_gpu_library(test_nvml libnvidia-ml.so.1 ${nvml})
virtual_gpu_library(test_nvml_535 libnvidia-ml.so.1 ${nvml})
target_compile_definitions(test_nvml_535 PRIVATE EARLY_535)

add_library(test_driver STATIC install.cpp)
target_link_libraries(test_driver PUBLIC harness_virtual_gpu)
target_compile_definitions(test_driver PRIVATE DEVICE_FILE="$<TARGET_FILE:test_device>"
  NVML_FILE="$<TARGET_FILE:test_nvml>" NVML_535_FILE="$<TARGET_FILE:test_nvml_535>")
add_dependencies(test_driver test_device test_nvml test_nvml_535)

add_executable(with_test_driver with_test_driver.cpp)
target_link_libraries(with_test_driver PRIVATE test_driver)
set_target_properties(with_test_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
