// The generator for NVIDIA GPUs, and what it must know of one.
#pragma once

#include "codegen/emit/generator.h"

namespace autotune::codegen {

// From configs/cuda_devices.json.
struct CudaTarget {
  int architecture = 0;  // 90 for sm_90
  int multiprocessors = 0;
  int threads_per_block = 0;
  int registers_per_block = 0;
  int shared_bytes_per_block = 0;
};

// An architecture that the file lacks gets limits that every GPU meets.
CudaTarget cuda_target(int architecture);

// Its device source is for NVRTC, with --std=c++17 --fmad=false. The host source launches the kernels.
std::unique_ptr<Generator> make_cuda_generator(Graph graph, const CudaTarget& target,
                                               GeneratorOptions options);

}  // namespace autotune::codegen
