find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
find_path(OPENCL_INCLUDE_DIR CL/cl.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/encodedstream.h REQUIRED)

add_library(runtime_needs INTERFACE)
target_include_directories(runtime_needs INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include ${DLPACK_INCLUDE_DIR}
                                                   ${OPENCL_INCLUDE_DIR})
target_link_libraries(runtime_needs INTERFACE nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
# base/fmt_library.cpp stands in for libfmt.
if(fmt_VERSION_MAJOR EQUAL 9)
  target_include_directories(runtime_needs SYSTEM INTERFACE $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
else()
  target_link_libraries(runtime_needs INTERFACE fmt::fmt-header-only)
endif()

add_compile_options(-ffunction-sections -fdata-sections -fno-semantic-interposition)
autotune_add_room(runtime LAYERS base text system store device profile load execute kernel session api USES runtime_needs)
target_include_directories(runtime_base PRIVATE ${XXHASH_INCLUDE_DIR})
target_include_directories(runtime_text PRIVATE ${RAPIDJSON_INCLUDE_DIR})
# Little of these runs in a call, and their JSON would be half of the library.
foreach(folder base text store device load profile session)
  target_compile_options(runtime_${folder} PRIVATE $<$<CONFIG:Release>:$<IF:$<CXX_COMPILER_ID:Clang>,-Oz,-Os>>)
endforeach()
foreach(folder profile api)
  target_compile_definitions(runtime_${folder} PRIVATE AUTOTUNE_VERSION_TEXT="${PROJECT_VERSION}")
endforeach()

# libautotune_runtime.so: the parts of this room that the C API reaches.
add_library(autotune_runtime_shared SHARED $<TARGET_OBJECTS:runtime_api>)
add_library(autotune::runtime ALIAS autotune_runtime_shared)
set_target_properties(
  autotune_runtime_shared
  PROPERTIES OUTPUT_NAME autotune_runtime
             EXPORT_NAME runtime
             SOVERSION 1
             LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
# A wheel holds no links, so there each further name would be a copy.
if(NOT SKBUILD)
  set_target_properties(autotune_runtime_shared PROPERTIES VERSION ${PROJECT_VERSION})
endif()
target_include_directories(autotune_runtime_shared INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(autotune_runtime_shared PRIVATE autotune_runtime)
target_link_options(autotune_runtime_shared PRIVATE LINKER:--gc-sections
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
