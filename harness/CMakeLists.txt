foreach(part system config environments probe series verdict store runner diagnosis)
  add_subdirectory(${part})
endforeach()
