# Installs the two libraries, their headers, and the files that CMake and pkg-config find them by. Everything
# is found by relative paths, so the prefix may be chosen at install time, or moved afterwards.
include(CMakePackageConfigHelpers)

install(TARGETS autotune_runtime_shared autotune_driver_shared EXPORT autotune
        LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY runtime/include/autotune driver/include/autotune DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/autotune/dlpack)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/autotune)
install(EXPORT autotune NAMESPACE autotune:: FILE autotune-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(package/autotune-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/autotune-config.cmake cmake/AutotuneKernel.cmake cmake/AutotuneFlags.cmake
              ${PROJECT_BINARY_DIR}/package/autotune-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH headers_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
foreach(name autotune autotune-driver)
  configure_file(cmake/${name}.pc.in package/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

# What `cmake --install` needs. The command depends on its workers.
add_custom_target(product)
add_dependencies(product autotune_runtime_shared autotune_driver_shared autotune)
