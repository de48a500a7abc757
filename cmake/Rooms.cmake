# Adds the current folder as the static library autotune_<room>.
#
# A room's include path holds one link, to the room itself, so "codegen/..." resolves only for targets that
# link codegen, and an include that points up or sideways fails the build.
function(autotune_add_room room)
  cmake_parse_arguments(ARG "" "EXCLUDE" "" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${ARG_EXCLUDE})
  endif()
  set(include_root ${PROJECT_BINARY_DIR}/rooms/${room})
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/${room} SYMBOLIC)
  if(NOT sources)
    add_library(autotune_${room} INTERFACE)
    return()
  endif()
  add_library(autotune_${room} STATIC ${sources})
  target_include_directories(autotune_${room} PUBLIC $<BUILD_INTERFACE:${include_root}>)
endfunction()
