foreach(file export_tree.py fork_server.py observe.py)
  file(READ python/${file} source)
  file(CONFIGURE OUTPUT ${file}.inc CONTENT "R\"file(@source@)file\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS python/${file})
endforeach()

membisect_part(bisect_reduce_syntax
  SOURCES syntax/classes.cpp syntax/deletions.cpp syntax/expressions.cpp syntax/inlining.cpp syntax/merge.cpp
    syntax/observation.cpp syntax/printer.cpp syntax/scopes.cpp syntax/tidy.cpp syntax/tree.cpp syntax/values.cpp
  USES model
  PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(bisect_reduce_syntax PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

membisect_part(bisect_reduce
  SOURCES disguise.cpp forks.cpp measuring.cpp memory.cpp program.cpp reduction.cpp shrinker.cpp stages.cpp symptom.cpp tester.cpp
    verifier.cpp
  USES bisect bisect_reduce_syntax harness_secrets harness_worker workloads)
target_include_directories(bisect_reduce PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
