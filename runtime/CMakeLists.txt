find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

autotune_add_room(runtime)
target_include_directories(
  autotune_runtime
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> ${DLPACK_INCLUDE_DIR}
  PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(autotune_runtime PUBLIC nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(autotune_runtime PRIVATE AUTOTUNE_VERSION_TEXT="${PROJECT_VERSION}")
target_compile_options(autotune_runtime PRIVATE -ffunction-sections -fdata-sections -fno-semantic-interposition)

# base/fmt_library.cpp stands in for libfmt.
if(fmt_VERSION_MAJOR EQUAL 9)
  target_include_directories(autotune_runtime SYSTEM
                             PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
else()
  target_link_libraries(autotune_runtime PUBLIC fmt::fmt-header-only)
endif()

# libautotune_runtime.so: the parts of this room that the C API reaches.
add_library(autotune_runtime_shared SHARED $<TARGET_OBJECTS:autotune_runtime>)
add_library(autotune::runtime ALIAS autotune_runtime_shared)
set_target_properties(
  autotune_runtime_shared
  PROPERTIES OUTPUT_NAME autotune_runtime
             EXPORT_NAME runtime
             VERSION ${PROJECT_VERSION}
             SOVERSION 1
             LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_include_directories(autotune_runtime_shared INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(autotune_runtime_shared PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(autotune_runtime_shared PRIVATE LINKER:--gc-sections
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
