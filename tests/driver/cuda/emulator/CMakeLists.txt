# Test doubles of NVRTC and of NVIDIA's driver. They are never installed.
add_library(fake_nvrtc SHARED fake_nvrtc.cpp)
target_compile_definitions(fake_nvrtc PRIVATE EMULATOR_COMPILER="${CMAKE_CXX_COMPILER}"
                                              EMULATOR_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")

add_library(fake_cuda SHARED fake_driver.cpp fake_launches.cpp fake_memory.cpp grid.cpp watch.cpp)
set_source_files_properties(grid.cpp watch.cpp PROPERTIES COMPILE_OPTIONS -O2)
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)

foreach(double fake_nvrtc fake_cuda)
  target_link_libraries(${double} PRIVATE autotune_runtime)
  target_link_options(${double} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${double} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/emulator)
endforeach()

add_executable(launch_once launch_once.cpp)
target_link_libraries(launch_once PRIVATE autotune_runtime)
set_target_properties(launch_once PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/emulator)
