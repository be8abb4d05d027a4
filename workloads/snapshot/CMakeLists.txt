membisect_part(workloads_inspect
  SOURCES history.cpp judge_snapshot.cpp pickle.cpp replay_plan.cpp sites.cpp snapshot.cpp steps.cpp
    ../logs/judge_smi.cpp ../logs/log.cpp ../logs/oom_cause.cpp ../logs/oom_log.cpp ../logs/smi_table.cpp
  USES harness_verdict
  PRIVATE Boost::headers)

target_sources(workloads PRIVATE snapshot_replay.cpp)
target_link_libraries(workloads PUBLIC workloads_inspect)
