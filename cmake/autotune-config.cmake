include(${CMAKE_CURRENT_LIST_DIR}/autotune-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/AutotuneKernel.cmake)
