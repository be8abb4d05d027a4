membisect_part(workloads_inspect
  SOURCES history.cpp pickle.cpp replay_plan.cpp snapshot.cpp steps.cpp
  USES model)

target_sources(workloads PRIVATE snapshot_replay.cpp)
target_link_libraries(workloads PUBLIC workloads_inspect)
