# LLVM's own CMake packages insist on every tool of the distribution, so the few files are found directly.
set(llvm_libraries "")
foreach(name lldELF lldCommon clang-cpp LLVM)
  find_library(AUTOTUNE_${name}_LIBRARY ${name} PATHS ${AUTOTUNE_LLVM_ROOT}/lib NO_DEFAULT_PATH)
  list(APPEND llvm_libraries ${AUTOTUNE_${name}_LIBRARY})
endforeach()
if(llvm_libraries MATCHES NOTFOUND OR NOT EXISTS ${AUTOTUNE_LLVM_ROOT}/include/clang/Tooling/Tooling.h)
  message(FATAL_ERROR "No LLVM, Clang and LLD under ${AUTOTUNE_LLVM_ROOT}. Install libclang-19-dev "
                      "libclang-cpp19-dev llvm-19-dev liblld-19-dev, or set AUTOTUNE_LLVM_ROOT, or set "
                      "AUTOTUNE_CLANG_WORKER=OFF to use the system's compiler.")
endif()
find_package(ZLIB REQUIRED)
find_library(AUTOTUNE_ZSTD_LIBRARY NAMES zstd libzstd.so.1 REQUIRED)

file(STRINGS ${AUTOTUNE_LLVM_ROOT}/include/llvm/Config/llvm-config.h version_line REGEX "LLVM_VERSION_STRING")
string(REGEX MATCH "([0-9]+)\\.[0-9.]+" llvm_version "${version_line}")
file(REAL_PATH ${AUTOTUNE_clang-cpp_LIBRARY} clang_library)

set(resource_folder ${AUTOTUNE_LLVM_ROOT}/lib/clang/${CMAKE_MATCH_1})
file(GLOB sources CONFIGURE_DEPENDS workers/clang/*.cpp)
autotune_add_worker(autotune-clang-worker ${sources})
if(AUTOTUNE_MANYLINUX)
  include(${CMAKE_CURRENT_LIST_DIR}/StaticLlvm.cmake)
endif()
target_include_directories(autotune-clang-worker SYSTEM PRIVATE ${AUTOTUNE_LLVM_ROOT}/include)
target_link_libraries(autotune-clang-worker PRIVATE ${llvm_libraries} ZLIB::ZLIB ${AUTOTUNE_ZSTD_LIBRARY})
target_compile_options(autotune-clang-worker PRIVATE $<$<CONFIG:Release>:-O0>)
target_compile_definitions(
  autotune-clang-worker PRIVATE AUTOTUNE_LLVM_ROOT="${AUTOTUNE_LLVM_ROOT}"
                                AUTOTUNE_CLANG_RESOURCE_DIR="${resource_folder}")
