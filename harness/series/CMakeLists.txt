membisect_part(harness_series SOURCES external_memory.cpp series_format.cpp USES model)
