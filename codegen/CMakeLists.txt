autotune_add_room(codegen LAYERS graph patterns reference fusion,lower emit cpu,cuda USES autotune_runtime)

# The headers that generated code includes are ordinary source, carried inside the tool.
file(GLOB_RECURSE prelude CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/prelude prelude/*.h)
set(paths ${PROJECT_SOURCE_DIR}/runtime/include/autotune/kernel_abi.h)
set(entries "autotune/kernel_abi.h=${paths}")
foreach(name IN LISTS prelude)
  list(APPEND paths ${CMAKE_CURRENT_SOURCE_DIR}/prelude/${name})
  string(APPEND entries "|${name}=${CMAKE_CURRENT_SOURCE_DIR}/prelude/${name}")
endforeach()
add_custom_command(
  OUTPUT embedded_headers.cpp
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=embedded_headers.cpp "-DFILES=${entries}"
          -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${paths} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  VERBATIM)
target_sources(autotune_codegen PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_headers.cpp)

# So are the GPUs' limits.
set(device_limits_file ${PROJECT_SOURCE_DIR}/configs/cuda_devices.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${device_limits_file})
file(READ ${device_limits_file} device_limits)
file(CONFIGURE OUTPUT cuda_devices.inc CONTENT "R\"json(@device_limits@)json\"\n" @ONLY)
target_include_directories(codegen_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
