# Run with -P: writes HEADER.flags, a response file with the options that the header's last config chose.
file(STRINGS "${HEADER}" lines REGEX "^#define [A-Z0-9_]+_COMPILE_OPTIONS ")
list(POP_BACK lines last)
set(flags "")
if(last MATCHES "_COMPILE_OPTIONS (\".*\")$")
  string(JSON flags GET "[${CMAKE_MATCH_1}]" 0)
endif()
file(WRITE "${HEADER}.flags" "${flags}\n")
