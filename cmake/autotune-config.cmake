include(${CMAKE_CURRENT_LIST_DIR}/autotune-targets.cmake)
# The wheel autotune-runtime comes without these.
include(${CMAKE_CURRENT_LIST_DIR}/autotune-tools.cmake OPTIONAL)
include(${CMAKE_CURRENT_LIST_DIR}/AutotuneKernel.cmake)
