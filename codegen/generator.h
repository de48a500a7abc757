// From a graph to knobs and sources.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

enum class KnobKind {
  Variant,  // changes the source
  Tiling,   // a field of the tiling struct
};

struct Knob {
  std::string name;
  KnobKind kind = KnobKind::Variant;
  std::vector<std::int64_t> values;  // ascending
  std::int64_t initial = 0;          // the analytic default, one of `values`
};

using Config = std::map<std::string, std::int64_t>;

// An entry point of a CUDA source.
struct DeviceKernel {
  std::string name;
  int threads = 0;
  int shared_bytes = 0;  // asked for at launch, so missing from the compiler's report
};

struct Sources {
  std::string tiling_header;  // NAME_tiling_data.h
  std::string host;           // NAME_tiling_func.cpp
  std::string device;         // NAME_op_kernel.cpp, or .cu
  std::vector<DeviceKernel> kernels;
};

struct GeneratorOptions {
  std::string name;  // a C identifier
  int threads = 1;
  bool force_unknown = false;  // keeps a static op's sizes and tiling as run-time values
};

enum class TilingMode {
  Runtime,  // the sources depend on the variant knobs alone
  Frozen,   // the tiling knobs are constants too
};

class Generator {
 public:
  virtual ~Generator() = default;

  // The knobs to search at these sizes. Their names are the same at every size. Any mix of values is
  // valid, and every config is right over the symbols' whole ranges.
  virtual std::vector<Knob> knobs(const SymbolValues& sizes) const = 0;

  // Sources include only the tiling header and embedded_headers().
  virtual Sources generate(const Config& config, TilingMode mode) const = 0;
};

struct CpuTarget {
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_fma = false;
  bool has_bf16_dot = false;
  std::int64_t l1_bytes = 32 << 10;
  std::int64_t l2_bytes = 1 << 20;
  std::int64_t l3_bytes = 32 << 20;
};

// Its sources need -std=c++20 -ffp-contract=off -fno-math-errno -fno-strict-aliasing -fwrapv.
std::unique_ptr<Generator> make_cpu_generator(const Graph& graph, const CpuTarget& target,
                                              GeneratorOptions options);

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
