# Installs the two libraries, their headers, and the files that CMake and pkg-config find them by. Everything
# is found by relative paths, so the prefix may be chosen at install time, or moved afterwards.
include(CMakePackageConfigHelpers)

# What `cmake --install` needs. The command depends on its workers.
add_custom_target(product)
add_dependencies(product autotune_runtime_shared autotune)

install(TARGETS autotune_runtime_shared EXPORT autotune LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY runtime/include/autotune DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
set(libraries autotune)
if(TARGET autotune_driver_shared)
  install(TARGETS autotune_driver_shared EXPORT autotune-tools LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  install(DIRECTORY driver/include/autotune DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  list(APPEND libraries autotune-driver)
  add_dependencies(product autotune_driver_shared)
endif()
install(FILES ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/autotune/dlpack)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/autotune)
install(EXPORT autotune NAMESPACE autotune:: FILE autotune-targets.cmake DESTINATION ${package_folder})
install(EXPORT autotune-tools NAMESPACE autotune:: DESTINATION ${package_folder})
write_basic_package_version_file(package/autotune-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/autotune-config.cmake cmake/AutotuneKernel.cmake cmake/AutotuneFlags.cmake
              ${PROJECT_BINARY_DIR}/package/autotune-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH headers_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(name IN LISTS libraries)
  configure_file(cmake/${name}.pc.in package/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

# A wheel's metadata carries the licences, and its data goes to the environment's own prefix.
if(SKBUILD)
  set(shared_data ${SKBUILD_DATA_DIR}/share)
else()
  set(shared_data ${CMAKE_INSTALL_DATAROOTDIR})
  install(FILES LICENSE NOTICE DESTINATION ${CMAKE_INSTALL_DOCDIR})
endif()

# Installs what `autotune WORDS` prints.
function(autotune_install_printed path)
  set(file ${PROJECT_BINARY_DIR}/share/${path})
  get_filename_component(folder ${path} DIRECTORY)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/${folder})
  add_custom_command(OUTPUT ${file} COMMAND autotune ${ARGN} > ${file} DEPENDS autotune VERBATIM)
  set(printed ${printed} ${file} PARENT_SCOPE)
  install(FILES ${file} DESTINATION ${shared_data}/${folder})
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  autotune_install_printed(man/man1/autotune.1 man)
  autotune_install_printed(bash-completion/completions/autotune completion bash)
  autotune_install_printed(zsh/site-functions/_autotune completion zsh)
  autotune_install_printed(fish/vendor_completions.d/autotune.fish completion fish)
  add_custom_target(printed_help ALL DEPENDS ${printed})
  add_dependencies(product printed_help)
endif()
