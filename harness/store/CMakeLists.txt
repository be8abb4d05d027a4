membisect_part(harness_store SOURCES store.cpp USES harness_system harness_series PRIVATE SQLiteCpp)
