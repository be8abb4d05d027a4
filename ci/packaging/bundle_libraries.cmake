# Run by the installation: copies the libraries that `programs` need, each with Debian's notice of its licence.
# glibc and the compiler's runtime stay the machine's own, as in any manylinux wheel.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs} RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\\+\\+)\\.so")

foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  # A wheel cannot hold links.
  file(REAL_PATH ${library} original)
  file(INSTALL ${original} DESTINATION ${CMAKE_INSTALL_PREFIX}/lib/membisect-libraries RENAME ${name})

  cmake_path(GET original FILENAME full_name)
  execute_process(COMMAND dpkg-query --search "*-linux-gnu/${full_name}" OUTPUT_VARIABLE owner
    COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  file(REAL_PATH /usr/share/doc/${package}/copyright notice)
  file(INSTALL ${notice} DESTINATION ${CMAKE_INSTALL_PREFIX}/share/doc/membisect/libraries RENAME ${package}.txt)
endforeach()
