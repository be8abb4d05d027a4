membisect_part(harness_environments
  SOURCES builder.cpp conda_solver.cpp cuda_stack.cpp donor_links.cpp downloads.cpp image_order.cpp
          image_resolver.cpp installed.cpp micromamba.cpp package_index.cpp pip_settings.cpp pythons.cpp
          resolver.cpp solver.cpp uv.cpp built_points.cpp bytecode.cpp
  USES harness_system
  PRIVATE CURL::libcurl nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
