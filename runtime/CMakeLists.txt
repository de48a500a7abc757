autotune_add_room(runtime)
target_include_directories(autotune_runtime PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(autotune_runtime PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
