# cuDNN's front library, which aborts when a part of it cannot be loaded.
add_library(aborting_cudnn SHARED aborting_cudnn.c)
set_target_properties(aborting_cudnn PROPERTIES OUTPUT_NAME cudnn SOVERSION 9)

test_program(real_gpu_tests FOLDERS . USES test_driver)
target_compile_definitions(real_gpu_tests PRIVATE ABORTING_CUDNN="$<TARGET_SONAME_FILE:aborting_cudnn>")
add_dependencies(real_gpu_tests aborting_cudnn)
