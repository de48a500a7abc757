// A graph as the reference of a user's kernel.
#pragma once

#include "codegen/reference/samples.h"
#include "driver/op/op.h"
#include "driver/spec/bound_kernel.h"

namespace autotune::driver {

// Tensors are matched by name, or failing that by order. A number in the spec may be an input with one
// element, or a symbol. The kernel must outlive this.
class GraphReference {
 public:
  // Throws BadInput if the graph does not fit the kernel.
  explicit GraphReference(const BoundKernel& kernel);

  // Data that suits the graph, for each of the kernel's inputs; empty for those that the graph does not read.
  std::vector<Tensor> samples(std::uint64_t seed, codegen::SampleKind kind) const;
  // For each of the kernel's outputs, with values.
  std::vector<codegen::Expected> expected(std::span<const Tensor> inputs) const;

 private:
  void solve_symbols(const std::vector<const Buffer*>& buffers);

  const BoundKernel& kernel_;
  std::unique_ptr<Op> graph_;
  SymbolValues sizes_;
  std::vector<const Buffer*> inputs_;   // for each that callers of the graph pass; null for a number
  std::vector<const Buffer*> outputs_;  // for each of the graph's; null if the kernel lacks it
};

}  // namespace autotune::driver
