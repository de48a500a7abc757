cmake_minimum_required(VERSION 3.25)
project(autotune VERSION 0.2.0 LANGUAGES C CXX)

option(AUTOTUNE_BUILD_TESTS "Build the tests" ON)
option(AUTOTUNE_BUILD_PYTHON "Build the Python package; needs nanobind and NumPy" OFF)
option(AUTOTUNE_WERROR "Treat compiler warnings as errors" OFF)
set(AUTOTUNE_SANITIZE "" CACHE STRING "address for ASan, UBSan and the fuzzers, or thread for TSan; needs Clang")
set(AUTOTUNE_MANYLINUX "" CACHE PATH "For `./dev wheel`: the folder that packaging/sysroot.py filled")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers
                    $<$<BOOL:${AUTOTUNE_WERROR}>:-Werror>)

# Clang 19 reports a deprecated call inside libstdc++ 12's own stable_sort.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)

if(AUTOTUNE_SANITIZE STREQUAL thread)
  set(CMAKE_CXX_FLAGS_RELEASE "-O0")
  add_compile_options(-fsanitize=thread -gline-tables-only)
  add_link_options(-fsanitize=thread)
elseif(AUTOTUNE_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1")
  add_compile_options(-fsanitize=address,undefined,float-cast-overflow,fuzzer-no-link -fno-sanitize=vptr
                      -fno-sanitize-recover=all -gline-tables-only)
  add_link_options(-fsanitize=address,undefined)
endif()

include(GNUInstallDirs)
include(cmake/Rooms.cmake)
if(AUTOTUNE_MANYLINUX)
  include(packaging/Manylinux.cmake)
endif()

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(runtime)
add_subdirectory(codegen)
add_subdirectory(tuner)
add_subdirectory(driver)
include(cmake/Install.cmake)

if(AUTOTUNE_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(AUTOTUNE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
