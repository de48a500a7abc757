#include "driver/api/boundary.h"
#include "driver/workload/read_op.h"

namespace autotune::api {
namespace {

driver::GivenInputs given_inputs(const ReadOptions& options) {
  driver::GivenInputs given;
  for (const auto& [name, tensor] : options.inputs) given[name] = imported(tensor, name);
  return given;
}

std::vector<TensorInfo> described(std::span<const TensorSpec> specs) {
  std::vector<TensorInfo> tensors;
  for (const TensorSpec& spec : specs) {
    tensors.push_back(
        {spec.name, exported(spec.dtype), exported(spec.shape), exported(spec.strides), spec.constant});
  }
  return tensors;
}

}  // namespace

Op Op::read(const std::string& path, const ReadOptions& options) {
  return at_boundary([&] {
    return Access::wrap(driver::read_op(path, given_inputs(options), options.dims,
                                        {.compile_options = options.compile_options}));
  });
}

Op Op::parse(std::string_view bytes, const std::string& path, const ReadOptions& options) {
  return at_boundary([&] {
    return Access::wrap(driver::parse_op(bytes, path, given_inputs(options), options.dims,
                                         {.compile_options = options.compile_options}));
  });
}

const std::string& Op::name() const { return state_->op->info().name; }

const std::string& Op::id() const { return state_->op->info().id; }

std::vector<Symbol> Op::symbols() const {
  std::vector<Symbol> symbols;
  for (const autotune::Symbol& symbol : state_->op->signature().symbols)
    symbols.push_back({symbol.name, symbol.min, symbol.max});
  return symbols;
}

std::vector<TensorInfo> Op::inputs() const {
  const driver::Op::Info& info = state_->op->info();
  return described({info.signature.inputs.data(), info.signature.inputs.size() - info.values.size()});
}

std::vector<TensorInfo> Op::outputs() const { return described(state_->op->signature().outputs); }

}  // namespace autotune::api
