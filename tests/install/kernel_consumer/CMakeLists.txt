cmake_minimum_required(VERSION 3.19)
project(kernel_consumer C CXX)

find_package(autotune 0.1 REQUIRED)
add_executable(level main.c level.c)
autotune_add_header(level SPEC level.json HEADER best.h COMMITTED level_best.h SOURCES level.c OPTIONS --threads 1)
