membisect_part(harness_environments
  SOURCES builder.cpp conda_solver.cpp cuda_stack.cpp donor_links.cpp downloads.cpp image_order.cpp
          image_resolver.cpp installed.cpp micromamba.cpp package_index.cpp pip_settings.cpp pythons.cpp
          recreator.cpp resolver.cpp solver.cpp uv.cpp built_points.cpp bytecode.cpp cache_upkeep.cpp free_space.cpp
  USES harness_system
  PRIVATE CURL::libcurl nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
set_target_properties(harness_environments PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
