add_library(vendor_library SHARED vendor_library.c)
set_target_properties(vendor_library PROPERTIES OUTPUT_NAME cublas SOVERSION 12)
target_link_options(vendor_library PRIVATE LINKER:--default-symver)

# With the kind of search path that torch has, which comes before LD_LIBRARY_PATH.
add_library(extension MODULE extension.c)
target_link_libraries(extension PRIVATE vendor_library)
target_link_options(extension PRIVATE LINKER:--disable-new-dtags LINKER:-z,now)

test_program(virtual_gpu_tests FOLDERS . USES harness_virtual_gpu)
target_compile_definitions(virtual_gpu_tests PRIVATE EXTENSION="$<TARGET_FILE:extension>")
add_dependencies(virtual_gpu_tests extension)
