membisect_part(harness_runner
  SOURCES bench.cpp checkup.cpp dispatcher.cpp fingerprint.cpp fleet.cpp incidental_variables.cpp input_ledger.cpp
          journal.cpp link.cpp moved_loops.cpp repository.cpp revisions.cpp
  USES harness_containers harness_job harness_store)
add_dependencies(harness_runner membisect-worker)
