find_path(ZSTD_INCLUDE_DIR zstd.h REQUIRED)
find_library(ZSTD_ARCHIVE libzstd.a REQUIRED)

set(format recording/encoding.cpp recording/file.cpp)
membisect_part(workloads SOURCES ${format} replay.cpp USES harness_system harness_verdict PRIVATE ${ZSTD_ARCHIVE})
add_subdirectory(snapshot)

# The recorder and the replayer are installed as source, with all that they need but LibTorch.
set(companions ${MEMBISECT_SUPPORT_DIR}/libtorch)
configure_file(${ZSTD_ARCHIVE} ${companions}/libzstd.a COPYONLY)
configure_file(${ZSTD_INCLUDE_DIR}/zstd.h ${companions}/zstd.h COPYONLY)
