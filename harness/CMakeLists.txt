foreach(part system config environments probe series verdict store runner)
  add_subdirectory(${part})
endforeach()
