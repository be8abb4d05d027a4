membisect_part(harness_verdict
  SOURCES cards.cpp clock.cpp exhaustion.cpp findings.cpp forecast.cpp growth.cpp judge.cpp loop_runs.cpp pace.cpp peaks.cpp readings.cpp
    releases.cpp roles.cpp scatter.cpp steering.cpp teeth.cpp trend.cpp window.cpp
  USES model)
