membisect_part(harness_series SOURCES series_format.cpp USES model)
