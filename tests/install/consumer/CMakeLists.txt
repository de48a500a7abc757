cmake_minimum_required(VERSION 3.16)
project(consumer C)

find_package(autotune 0.1 REQUIRED)
add_executable(serve serve.c)
target_link_libraries(serve PRIVATE autotune::runtime)
