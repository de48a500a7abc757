find_package(SQLite3 REQUIRED)
find_package(ZLIB REQUIRED)

autotune_add_room(tuner)
target_link_libraries(autotune_tuner PUBLIC autotune_runtime PRIVATE SQLite::SQLite3 ZLIB::ZLIB)

# The model's inner loops must vectorise. Without fused multiply-adds, every CPU proposes the same configs.
set_source_files_properties(model/kernel.cpp model/gaussian_process.cpp
                            PROPERTIES COMPILE_OPTIONS "-O3;-fno-math-errno;-fno-trapping-math;-ffp-contract=off")
