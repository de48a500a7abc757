# A toolchain file: builds the runtime for 64-bit Arm with Debian's clang-19, lld-19 and
# libstdc++-12-dev-arm64-cross. With qemu-user, CTest runs its tests.
#
#   cmake -S . -B build-arm -G Ninja --toolchain cmake/aarch64-linux-gnu.cmake -DAUTOTUNE_BUILD_TESTS=OFF
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER clang-19)
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_C_COMPILER_TARGET aarch64-linux-gnu)
set(CMAKE_CXX_COMPILER_TARGET aarch64-linux-gnu)
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT -fuse-ld=lld)
endforeach()
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)

# The tool needs LLVM, SQLite and Protobuf for Arm, and Debian has no cross packages of those.
set(AUTOTUNE_RUNTIME_ONLY ON CACHE BOOL "")
# The runtime takes only headers from its dependencies, so this machine's packages serve.
list(APPEND CMAKE_PREFIX_PATH /usr/lib/${CMAKE_HOST_SYSTEM_PROCESSOR}-linux-gnu/cmake)
