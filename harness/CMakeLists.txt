foreach(part system config virtual_gpu gpu environments probe series verdict store trial job containers worker runner
             diagnosis)
  add_subdirectory(${part})
endforeach()
