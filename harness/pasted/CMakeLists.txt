membisect_part(harness_pasted
  SOURCES conda_lines.cpp lines.cpp package_tables.cpp pasted.cpp report_lines.cpp requirement_lines.cpp testimony.cpp
  USES model)
