find_package(rapidcheck REQUIRED)

add_library(random_graphs STATIC graph_draft.cpp random_graph.cpp recipes.cpp)
autotune_compile_as_one_unit(random_graphs)
target_include_directories(random_graphs PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(random_graphs PUBLIC autotune_codegen)

add_executable(property_tests property_test.cpp)
target_link_libraries(property_tests PRIVATE random_graphs autotune_driver rapidcheck test_main)
add_dependencies(property_tests autotune) # for its workers
add_test(NAME property COMMAND property_tests)
