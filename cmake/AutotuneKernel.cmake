# autotune_add_header(TARGET SPEC file HEADER name [COMMITTED file] [SOURCES file...] [OPTIONS word...])
#
# Gives the target a header with the winning knobs of a kernel spec. See docs/guides/kernels-in-your-build.md.
function(autotune_add_header target)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "SPEC;HEADER;COMMITTED" "SOURCES;OPTIONS")
  if(NOT ARG_SPEC OR NOT ARG_HEADER OR ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: autotune_add_header(TARGET SPEC file HEADER name [COMMITTED file] [SOURCES file...] [OPTIONS word...])")
  endif()
  get_filename_component(spec "${ARG_SPEC}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/autotune/${target}")
  set(header "${folder}/${ARG_HEADER}")
  string(MAKE_C_IDENTIFIER "${target}_${ARG_HEADER}" step)
  file(MAKE_DIRECTORY "${folder}")

  set(tune autotune::command compile "${spec}" --search --emit header --output-file "${header}.new" ${ARG_OPTIONS})
  if(NOT TARGET autotune::command)
    set(tune ${CMAKE_COMMAND} -E echo "Tuning ${ARG_SPEC} takes the compiler: pip install autotune-kernels"
        COMMAND ${CMAKE_COMMAND} -E false)
  endif()
  if(ARG_COMMITTED)
    get_filename_component(committed "${ARG_COMMITTED}" ABSOLUTE)
    add_custom_target(${step}_commit COMMAND ${tune} COMMAND ${CMAKE_COMMAND} -E copy "${header}.new" "${committed}" VERBATIM)
  endif()
  # The store knows whether any source has changed, so it is asked in every build.
  if(ARG_COMMITTED AND EXISTS "${committed}")
    add_custom_target(${step} COMMAND ${CMAKE_COMMAND} -E copy_if_different "${committed}" "${header}"
                      BYPRODUCTS "${header}" VERBATIM)
  else()
    add_custom_target(${step} COMMAND ${tune} COMMAND ${CMAKE_COMMAND} -E copy_if_different "${header}.new" "${header}"
                      BYPRODUCTS "${header}" USES_TERMINAL VERBATIM)
  endif()
  add_dependencies(${target} ${step})
  target_include_directories(${target} PRIVATE "${folder}")
  foreach(source IN LISTS ARG_SOURCES)
    set_property(SOURCE "${source}" APPEND PROPERTY COMPILE_OPTIONS -include "${header}" "@${header}.flags")
    set_property(SOURCE "${source}" APPEND PROPERTY OBJECT_DEPENDS "${header}")
  endforeach()
  add_custom_command(TARGET ${step} POST_BUILD VERBATIM
                     COMMAND ${CMAKE_COMMAND} "-DHEADER=${header}" -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/AutotuneFlags.cmake")
endfunction()
