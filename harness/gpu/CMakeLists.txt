membisect_part(harness_gpu
  SOURCES compatibility.cpp machine.cpp placement.cpp
  USES harness_system harness_virtual_gpu
  PRIVATE ${CMAKE_DL_LIBS})
