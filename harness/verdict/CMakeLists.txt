membisect_part(harness_verdict
  SOURCES cards.cpp clock.cpp exhaustion.cpp findings.cpp forecast.cpp growth.cpp judge.cpp loop_runs.cpp peaks.cpp readings.cpp
    releases.cpp teeth.cpp trend.cpp window.cpp
  USES model)
