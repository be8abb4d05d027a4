file(READ ${PROJECT_SOURCE_DIR}/containers/environment.Containerfile template)
file(CONFIGURE OUTPUT environment.Containerfile.inc CONTENT "R\"file(@template@)file\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/containers/environment.Containerfile)

membisect_part(harness_containers SOURCES containerfile.cpp engine.cpp run_arguments.cpp USES harness_system)
target_include_directories(harness_containers PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
