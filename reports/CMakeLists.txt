find_package(LibArchive REQUIRED)

membisect_part(reports FOLDERS . bundle USES model harness_secrets PRIVATE LibArchive::LibArchive nlohmann_json::nlohmann_json)
# Little time is spent in it, and its libraries' templates are slow to optimise.
target_compile_options(reports PRIVATE -O1)

membisect_part(reports_matrix FOLDERS matrix USES reports PRIVATE nlohmann_json::nlohmann_json)
