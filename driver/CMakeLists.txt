option(AUTOTUNE_CLANG_WORKER "Build the Clang worker; without it, kernels go to the system's compiler" ON)
set(AUTOTUNE_LLVM_ROOT /usr/lib/llvm-19 CACHE PATH "Where LLVM, Clang and LLD 19 are installed")

autotune_add_room(
  driver
  LAYERS core toolchain,onnx,expression op,tensor_files measure spec workload results jobs bundle,pending,report
  USES autotune_codegen autotune_tuner)

include(onnx/OnnxProto.cmake)
autotune_add_onnx_proto(autotune_driver driver_onnx)

# Committed kernels go stale when any file that shapes their code changes.
file(GLOB_RECURSE generator_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/codegen/*.cpp ${PROJECT_SOURCE_DIR}/codegen/*.h)
list(FILTER generator_files EXCLUDE REGEX "/codegen/(fusion|graph|reference)/")
foreach(file op/graph_op.cpp spec/wrapper.cpp spec/call_writer.cpp spec/buffer.cpp spec/number_printer.cpp spec/dialects.cpp spec/support_headers.cpp
             spec/reads.h workers/clang/headers.cpp workers/clang/link.cpp toolchain/cpu/cpu_toolchain.cpp
             toolchain/cuda/cuda_toolchain.cpp toolchain/opencl/opencl_toolchain.cpp ../configs/cuda_devices.json)
  list(APPEND generator_files ${CMAKE_CURRENT_SOURCE_DIR}/${file})
endforeach()
list(JOIN generator_files "|" joined_files)
add_custom_command(
  OUTPUT generator_identity.cpp
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=generator_identity.cpp "-DFILES=${joined_files}"
          -P ${PROJECT_SOURCE_DIR}/cmake/HashSources.cmake
  DEPENDS ${generator_files} ${PROJECT_SOURCE_DIR}/cmake/HashSources.cmake
  VERBATIM)
target_sources(autotune_driver PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generator_identity.cpp)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(autotune ${cli_sources})
autotune_use_room(autotune driver cli)
target_compile_definitions(autotune PRIVATE AUTOTUNE_VERSION="${PROJECT_VERSION}")
# Their JSON is slow to optimise. With -O0, every room would link their copies of the standard templates.
target_compile_options(autotune PRIVATE $<$<CONFIG:Release>:-O1>)
set_target_properties(autotune PROPERTIES EXPORT_NAME command)
install(TARGETS autotune EXPORT autotune-tools RUNTIME DESTINATION bin)

# It takes protobuf as a shared library, and the system's is too new for the wheels.
if(NOT AUTOTUNE_MANYLINUX)
  include(api/DriverLibrary.cmake)
endif()

function(autotune_add_worker name)
  add_executable(${name} ${ARGN})
  autotune_use_room(${name} driver workers)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/autotune
                                           INSTALL_RPATH_USE_LINK_PATH ON)
  add_dependencies(autotune ${name})
  if(TARGET autotune_driver_shared)
    add_dependencies(autotune_driver_shared ${name})
  endif()
  install(TARGETS ${name} RUNTIME DESTINATION libexec/autotune)
endfunction()

file(GLOB worker_sources CONFIGURE_DEPENDS workers/*.cpp workers/cuda/*.cpp)
autotune_add_worker(autotune-worker ${worker_sources})

set(llvm_version "")
set(clang_library "")
if(AUTOTUNE_CLANG_WORKER)
  include(workers/clang/ClangWorker.cmake)
endif()
target_compile_definitions(driver_toolchain PRIVATE AUTOTUNE_LLVM_VERSION="${llvm_version}"
                                                    AUTOTUNE_CLANG_LIBRARY="${clang_library}")
