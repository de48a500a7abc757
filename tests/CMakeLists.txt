find_package(doctest REQUIRED)

# The tests' own code is not hot, and unoptimised it builds in half the time.
set(CMAKE_CXX_FLAGS_RELEASE "-O0")

add_library(test_main OBJECT test_main.cpp)
target_link_libraries(test_main PUBLIC doctest::doctest)
target_compile_definitions(test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

foreach(room runtime codegen tuner driver)
  file(GLOB sources CONFIGURE_DEPENDS ${room}/*.cpp)
  if(sources AND TARGET autotune_${room})
    add_executable(${room}_tests ${sources})
    autotune_compile_as_one_unit(${room}_tests)
    target_link_libraries(${room}_tests PRIVATE autotune_${room} test_main)
    add_test(NAME ${room} COMMAND ${room}_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endif()
endforeach()

foreach(toy toy_kernel later_toy_kernel static_toy_kernel)
  add_library(${toy} MODULE runtime/toy_kernel.c)
  target_include_directories(${toy} PRIVATE ${PROJECT_SOURCE_DIR}/runtime/include)
  target_compile_definitions(${toy} PRIVATE VERSIONS_AHEAD=$<STREQUAL:${toy},later_toy_kernel>
                                            SYMBOLS=$<NOT:$<STREQUAL:${toy},static_toy_kernel>>)
  set_target_properties(${toy} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(runtime_tests ${toy})
  string(TOUPPER ${toy} macro)
  target_compile_definitions(runtime_tests PRIVATE ${macro}="$<TARGET_FILE:${toy}>")
endforeach()

if(AUTOTUNE_RUNTIME_ONLY)
  add_subdirectory(arm)
  return()
endif()

add_executable(api_tests driver/api/api_test.cpp)
target_link_libraries(api_tests PRIVATE autotune::driver Threads::Threads test_main)
add_test(NAME api COMMAND api_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

add_executable(interpret codegen/reference/interpret_main.cpp)
target_link_libraries(interpret PRIVATE autotune_driver)

add_subdirectory(codegen/mutation)
add_subdirectory(codegen/property)
if(AUTOTUNE_SANITIZE STREQUAL thread)
  # With its tool Archer, LLVM's OpenMP runtime tells TSan how its threads meet.
  file(GLOB llvm_folders /usr/lib/llvm-*/lib)
  find_library(AUTOTUNE_ARCHER archer PATHS ${llvm_folders} REQUIRED)
  target_link_libraries(runtime_tests PRIVATE -Wl,--no-as-needed ${AUTOTUNE_ARCHER} -l:libomp.so.5)
elseif(AUTOTUNE_SANITIZE)
  add_subdirectory(fuzz)
endif()

add_subdirectory(driver/cuda/emulator)
