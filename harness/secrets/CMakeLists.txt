membisect_part(harness_secrets
  SOURCES in_programs.cpp in_text.cpp python_tokens.cpp recognition.cpp secrets.cpp
  USES model)
