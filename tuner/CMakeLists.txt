find_package(SQLite3 REQUIRED)
find_package(ZLIB REQUIRED)

autotune_add_room(tuner)
target_link_libraries(autotune_tuner PUBLIC autotune_runtime PRIVATE SQLite::SQLite3 ZLIB::ZLIB)
