membisect_part(model SOURCES environment.cpp finding.cpp series.cpp text.cpp units.cpp version.cpp)
