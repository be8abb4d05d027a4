membisect_part(bisect_reduce SOURCES reduction.cpp USES bisect)
