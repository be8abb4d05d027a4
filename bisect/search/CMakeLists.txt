target_sources(bisect_search PRIVATE interview.cpp isolation.cpp release_walk.cpp)
