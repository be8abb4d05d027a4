membisect_part(harness_config
  SOURCES config_file.cpp env_file.cpp env_text.cpp first_config.cpp matrix_cells.cpp matrix_table.cpp requirements_file.cpp
    runner_tables.cpp workload_choice.cpp
  USES harness_system
  PRIVATE harness_pasted tomlplusplus::tomlplusplus)
