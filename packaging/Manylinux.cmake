# Builds for manylinux_2_28, against the libraries that sysroot.py fetched into AUTOTUNE_MANYLINUX. It takes Clang
# and LLD. All else is the system's, linked statically, so the wheels hold the compiler that the tests ran with.
set(triple x86_64-conda-linux-gnu)
file(GLOB gcc ${AUTOTUNE_MANYLINUX}/gcc/lib/gcc/${triple}/*)
set(oldest ${AUTOTUNE_MANYLINUX}/oldest/lib)
set(sysroot --sysroot=${AUTOTUNE_MANYLINUX}/glibc/${triple}/sysroot)

add_compile_options(${sysroot} -idirafter/usr/include -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=
                    -ffile-prefix-map=${AUTOTUNE_MANYLINUX}/=)
add_link_options(${sysroot} --gcc-install-dir=${gcc} -L${oldest} -nostdlib++ -fuse-ld=lld-19
                 LINKER:--as-needed,--gc-sections,--exclude-libs=ALL)
add_library(autotune_old_glibc STATIC ${CMAKE_CURRENT_LIST_DIR}/old_glibc.c)
link_libraries($<BUILD_INTERFACE:autotune_old_glibc>)
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-stdlib++-isystem${gcc}/include/c++;-stdlib++-isystem${gcc}/include/c++/${triple}>"
  $<$<COMPILE_LANGUAGE:CXX>:-include${CMAKE_CURRENT_LIST_DIR}/old_glibc.h>
  -idirafter/usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
# The archive gives only what the old library lacks. So a process has one C++ runtime, and exceptions can pass
# between us and nanobind's backend.
set(CMAKE_CXX_STANDARD_LIBRARIES "\"${oldest}/libstdc++.so.6\" \"${gcc}/libstdc++.a\" -lpthread -ldl -lrt")

find_library(SQLite3_LIBRARY libsqlite3.a REQUIRED)
find_library(ZLIB_LIBRARY libz.a REQUIRED)
find_library(AUTOTUNE_ZSTD_LIBRARY libzstd.a REQUIRED)

# Small images have no OpenMP, and kernels would run on one thread there. The run paths below lead to this one.
install(FILES ${AUTOTUNE_MANYLINUX}/openmp/lib/libgomp.so.1.0.0 DESTINATION lib RENAME libgomp.so.1)
function(autotune_adapt_targets)
  # The old headers lack its number. Older kernels refuse the call, which its caller allows for.
  target_compile_definitions(driver_core PRIVATE SYS_pidfd_open=434)
  set_target_properties(autotune_runtime_shared PROPERTIES INSTALL_RPATH $ORIGIN)
  set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  set_target_properties(autotune PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  set_target_properties(autotune-worker PROPERTIES INSTALL_RPATH $ORIGIN/../../lib)
endfunction()
cmake_language(DEFER CALL autotune_adapt_targets)
