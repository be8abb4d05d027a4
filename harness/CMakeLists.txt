foreach(part isolation system pasted config virtual_gpu gpu environments libtorch probe series verdict store trial job containers
             worker runner diagnosis secrets)
  add_subdirectory(${part})
endforeach()
