foreach(part system config virtual_gpu gpu environments probe series verdict store runner diagnosis)
  add_subdirectory(${part})
endforeach()
