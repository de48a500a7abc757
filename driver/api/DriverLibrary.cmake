# libautotune_driver.so: <autotune/driver.h> over the rooms. The command links the same objects statically, so
# that a cache hit loads no further library.
file(GLOB sources CONFIGURE_DEPENDS api/*.cpp)
add_library(autotune_driver_shared SHARED ${sources})
add_library(autotune::driver ALIAS autotune_driver_shared)
set_target_properties(
  autotune_driver_shared
  PROPERTIES OUTPUT_NAME autotune_driver
             EXPORT_NAME driver
             VISIBILITY_INLINES_HIDDEN ON
             LINK_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/exports.map)
# Its structs may grow with each minor release. A wheel holds no links, so there a second name would be a copy.
if(NOT SKBUILD)
  set_target_properties(autotune_driver_shared PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()
target_include_directories(autotune_driver_shared PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/driver/include>
                                                         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(autotune_driver_shared PUBLIC cxx_std_20)
target_compile_definitions(autotune_driver_shared PRIVATE AUTOTUNE_VERSION="${PROJECT_VERSION}")
autotune_use_room(autotune_driver_shared driver api)
target_link_options(autotune_driver_shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map
                    $<$<NOT:$<BOOL:${AUTOTUNE_SANITIZE}>>:LINKER:-z,defs>)
