cmake_minimum_required(VERSION 3.16)
project(driver_consumer CXX)

find_package(autotune 0.1 REQUIRED)
add_executable(tune_and_run tune_and_run.cpp)
target_link_libraries(tune_and_run PRIVATE autotune::driver autotune::runtime)
