// Sees every load and store of a kernel, if $FAKE_CUDA_WATCH names a file. A race on shared memory is then a
// fault, and the file gets a line of JSON for each launch:
//
//   sectors, least_sectors   the 32-byte transactions with global memory, and how few would hold those bytes
//   wavefronts, conflicts    the passes over shared memory, and those of them that a bank conflict caused
//   wide_bytes, bytes        what moves to or from global memory in accesses of 16 bytes, and in all
//   barriers, blocks         those that ran
//
// An instruction is an access in the source, in the lanes of a warp that reach it for the same time.
#pragma once

#include "grid.h"

namespace emulator {

enum class Access { Read, Write };

void start_watch(const Launch& launch, const Services& services);
// By the thread that is running, at `site` in its code. With no site, it is the end of an earlier access.
void watch_access(const void* address, std::size_t bytes, Access access, const void* site);
void watch_barrier();
// The race in the block that has just run, or null.
const char* watch_end_of_block();
void end_watch();

}  // namespace emulator
