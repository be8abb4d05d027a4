membisect_part(model SOURCES description.cpp environment.cpp finding.cpp series.cpp text.cpp units.cpp version.cpp)
