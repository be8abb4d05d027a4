add_library(vendor_library SHARED vendor_library.c)
set_target_properties(vendor_library PROPERTIES OUTPUT_NAME cublas SOVERSION 12)
target_link_options(vendor_library PRIVATE LINKER:--default-symver)

# With the kind of search path that torch has, which comes before LD_LIBRARY_PATH.
add_library(extension MODULE extension.c)
target_link_libraries(extension PRIVATE vendor_library)
target_link_options(extension PRIVATE LINKER:--disable-new-dtags LINKER:-z,now)

add_executable(virtual_gpu_tests virtual_gpu_test.cpp)
target_link_libraries(virtual_gpu_tests PRIVATE harness_virtual_gpu test_support)
target_compile_definitions(virtual_gpu_tests PRIVATE EXTENSION="$<TARGET_FILE:extension>")
add_dependencies(virtual_gpu_tests extension)
# One folder below the build's, like the binary, so that it finds ../lib/membisect.
set_target_properties(virtual_gpu_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
gtest_discover_tests(virtual_gpu_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 120)
