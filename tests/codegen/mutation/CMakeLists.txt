add_executable(mutation_tests chains.cpp mutants.cpp mutation_test.cpp)
autotune_compile_as_one_unit(mutation_tests)
target_link_libraries(mutation_tests PRIVATE autotune_driver test_main)
add_dependencies(mutation_tests autotune) # for its workers
add_test(NAME mutation COMMAND mutation_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
