find_package(SQLite3 REQUIRED)
find_package(ZLIB REQUIRED)
find_path(CSV_INCLUDE_DIR csv.h REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)

autotune_add_room(tuner LAYERS space log,model strategy search recorded USES autotune_runtime)
target_link_libraries(tuner_log PRIVATE SQLite::SQLite3)
target_link_libraries(tuner_recorded PRIVATE ZLIB::ZLIB)
target_include_directories(tuner_recorded PRIVATE ${CSV_INCLUDE_DIR})
target_link_libraries(autotune_tuner PRIVATE SQLite::SQLite3 ZLIB::ZLIB ${CSV_LIBRARY})

# The model's inner loops must vectorise. Without fused multiply-adds, every CPU proposes the same configs.
target_compile_options(tuner_model PRIVATE -O3 -fno-math-errno -fno-trapping-math -ffp-contract=off)
