target_sources(bisect_search PRIVATE interview.cpp isolation.cpp release_walk.cpp)
target_sources(bisect PRIVATE ../beyond.cpp ../commits.cpp ../package_repository.cpp ../planning.cpp ../trials.cpp)
