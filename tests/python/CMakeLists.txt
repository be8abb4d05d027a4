# The oldest Python that the agent supports, and the newest.
foreach(version 3.8 3.14)
  add_test(NAME Agent.OnPython${version}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${version} ${PROJECT_BINARY_DIR})
  set_tests_properties(Agent.OnPython${version} PROPERTIES TIMEOUT 600 RESOURCE_LOCK python_downloads)
endforeach()
