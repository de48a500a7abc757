# The run worker, with only its runner for CPUs.
add_executable(run_worker run_worker.cpp)
foreach(
  name
  codegen/reference/compare
  codegen/reference/elements
  codegen/reference/index_map
  driver/core/message
  driver/core/serve
  driver/measure/meters
  driver/measure/shared_file
  driver/tensor_files/strided
  driver/workers/candidates
  driver/workers/core_watch
  driver/workers/evict
  driver/workers/guarded_buffer
  driver/workers/host_runner
  driver/workers/interruptions
  driver/workers/operands
  driver/workers/runner)
  target_sources(run_worker PRIVATE ${PROJECT_SOURCE_DIR}/${name}.cpp)
endforeach()
autotune_compile_as_one_unit(run_worker)
target_include_directories(run_worker PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(run_worker PRIVATE -O1)
target_link_libraries(run_worker PRIVATE autotune_runtime)

# What AUTOTUNE_EMULATED_WORKER names.
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
file(GENERATE OUTPUT ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/emulated_worker
     CONTENT "#!/bin/sh\nexec ${emulator} \"$(dirname \"$0\")/run_worker\" \"$@\"\n"
     FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)

add_executable(serve_files serve_files.c)
target_include_directories(serve_files PRIVATE ${DLPACK_INCLUDE_DIR})
target_link_libraries(serve_files PRIVATE autotune::runtime)
