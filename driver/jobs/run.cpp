#include "driver/jobs/run.h"

#include <fmt/format.h>

#include "driver/jobs/op_problem.h"
#include "driver/results/ready_kernels.h"
#include "driver/tensor_files/strided.h"
#include "runtime/base/error.h"
#include "runtime/kernel/dlpack_types.h"
#include "runtime/kernel/symbol_solver.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

// The runtime's own checks and inference, on a signature that is dense as the tensors are.
SymbolValues check_and_infer(const Signature& signature, std::span<Tensor> tensors, const Dims& dims) {
  std::vector<Parameter> parameters;
  std::vector<DLTensor> views(tensors.size());
  std::vector<const DLTensor*> addresses;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    TensorSpec dense = signature.inputs[i];
    dense.strides = row_major_strides(dense.shape);
    views[i] = {.ndim = static_cast<int>(tensors[i].shape.size()),
                .dtype = to_dlpack(tensors[i].dtype),
                .shape = tensors[i].shape.data()};
    parameters.emplace_back(dense, signature.symbols, false).check_type(views[i]);
    addresses.push_back(&views[i]);
  }
  const SymbolValues asked = choose_sizes(signature, dims);
  std::vector<std::int64_t> given;
  given.reserve(signature.symbols.size());
  for (const Symbol& symbol : signature.symbols)
    given.push_back(dims.contains(symbol.name) ? asked.at(symbol.name) : AUTOTUNE_INFER);
  std::vector<std::int64_t> low(given.size());
  std::vector<std::int64_t> high(given.size());
  SymbolSolver(signature.symbols, parameters).narrow(addresses.data(), given.data(), low.data(), high.data());

  SymbolValues sizes;
  for (std::size_t i = 0; i < low.size(); ++i) {
    const std::string& name = signature.symbols[i].name;
    if (low[i] != high[i]) bad_input("the inputs' shapes do not settle {0}: give it with --dim {0}=N", name);
    sizes[name] = low[i];
  }
  for (std::size_t i = 0; i < views.size(); ++i) parameters[i].check_layout(views[i], low.data());
  return sizes;
}

// A file has a value for every element, and a kernel reads only one of those that share an address.
void require_consistent_overlaps(const Signature& signature, const BoundInputs& inputs) {
  for (std::size_t i = 0; i < inputs.tensors.size(); ++i) {
    const Tensor& tensor = inputs.tensors[i];
    const std::vector<std::int64_t> strides = evaluate(signature.inputs[i].strides, inputs.sizes);
    const std::int64_t extent = strided_extent(tensor.shape, strides);
    if (extent >= tensor.count()) continue;
    std::vector<std::byte> memory(extent * byte_size(tensor.dtype));
    scatter(tensor, memory.data(), strides);
    if (gather(tensor.dtype, tensor.shape, memory.data(), strides).bytes != tensor.bytes) {
      bad_input("input {} has different values for elements that share an address under its strides [{}]",
                quote_name(signature.inputs[i].name), fmt::join(strides, ", "));
    }
  }
}

std::vector<NamedTensor> named_outputs(const Op& op, std::vector<Tensor> outputs) {
  std::vector<NamedTensor> named;
  named.reserve(outputs.size());
  for (Tensor& output : outputs)
    named.push_back({op.signature().outputs[named.size()].name, std::move(output)});
  return named;
}

}  // namespace

BoundInputs bind_inputs(const Op& op, GivenInputs given, const Dims& dims) {
  const Signature& signature = op.signature();
  const std::span<const TensorSpec> passed(signature.inputs.data(),
                                           signature.inputs.size() - op.info().values.size());
  if (auto nameless = given.extract("")) {
    if (passed.size() == 1) nameless.key() = passed.front().name;
    given.insert(std::move(nameless));
  }
  std::vector<std::string> given_names;
  for (const auto& [name, tensor] : given)
    given_names.push_back(name.empty() ? "a tensor with no name" : quote_name(name));

  BoundInputs bound;
  for (const TensorSpec& spec : passed) {
    const auto found = given.find(spec.name);
    if (found == given.end()) {
      bad_input("input {} is missing; {}", quote_name(spec.name),
                given.empty() ? "none was given: the command takes each as --input NAME=FILE"
                              : fmt::format("given: {}", fmt::join(given_names, ", ")));
    }
    bound.tensors.push_back(std::move(found->second));
  }
  bound.sizes = check_and_infer(signature, bound.tensors, dims);
  require_consistent_overlaps(signature, bound);
  for (const auto& value : op.info().values) bound.tensors.push_back(*value);
  return bound;
}

RunResult run(const Workload& workload, const Settings& settings, GivenInputs inputs,
              const ConfigChoice& choice, const Dims& dims) {
  workload.require_whole();
  const Op& op = workload.whole();
  Builder builder(op, settings);
  require_results(builder.target());
  BoundInputs bound = bind_inputs(op, std::move(inputs), dims);
  const ChosenKernel chosen = ready_kernels(workload, builder, bound.sizes, {&choice, 1}).front();
  verify_if_fallback(builder, bound.sizes, choice, chosen);

  Testbed testbed(builder, bound.sizes, {std::move(bound.tensors)});
  testbed.be_patient();
  Execution execution = testbed.execute(chosen.kernel, {});
  if (!execution.verdict.ok())
    fail(ErrorKind::WorkFailed, "{} failed: {}", op.info().identifier, execution.verdict.message);
  return {named_outputs(op, std::move(execution.outputs)), bound.sizes, chosen.kernel.config, chosen.origin};
}

}  // namespace autotune::driver
