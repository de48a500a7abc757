// Runs a grid on the CPU, a block at a time, with a fiber for each thread.
#pragma once

#include <cstddef>
#include <string>

#include "services.h"

namespace emulator {

// Memory between two pages that cannot be touched. It ends at the second as nearly as `alignment` allows.
class Guarded {
 public:
  Guarded(std::size_t bytes, std::size_t alignment);
  ~Guarded();
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;

  char* data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  std::size_t size_;
  std::size_t mapped_bytes_;
  char* mapping_;
  char* data_;
};

struct Launch {
  const Entry& entry;
  const std::string& name;
  Extent grid;
  Extent block;
  unsigned shared_bytes;
  void** parameters;
};

// Threads and blocks run in an order that changes from block to block: forwards, backwards or shuffled. Each
// thread runs for as long as it can, so that a missing barrier shows. Returns the fault, if there was one.
//
//   FAKE_CUDA_SAMPLE   if set, only the first, a middle and the last block run
//   FAKE_CUDA_SKIP     each thread passes its barrier of this number, counting from 0, as if it were not
//   there
std::string run_grid(const Launch& launch);

}  // namespace emulator
