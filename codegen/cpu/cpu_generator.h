// The generator for CPUs, and what it must know of one.
#pragma once

#include "codegen/emit/generator.h"

namespace autotune::codegen {

struct CpuTarget {
  int vector_bytes = 16;
  int vector_registers = 16;
  bool has_fma = false;
  bool has_bf16_dot = false;
  bool has_byte_pairs = false;       // it adds two products of bytes in 16 bits
  bool has_byte_dot = false;         // it adds four in 32
  bool shuffles_beside_fma = false;  // shuffles and shifts have ports of their own
  bool wants_many_streams = false;   // one stream of loads leaves a core short of its bandwidth
  std::int64_t l1_bytes = 32 << 10;
  std::int64_t l2_bytes = 1 << 20;
  std::int64_t l3_bytes = 32 << 20;
  bool same_bits = false;  // see same_bits.h
};

// Its sources need -std=c++20 -ffp-contract=off -fno-math-errno -fno-strict-aliasing -fwrapv.
std::unique_ptr<Generator> make_cpu_generator(const Graph& graph, const CpuTarget& target,
                                              GeneratorOptions options);

}  // namespace autotune::codegen
