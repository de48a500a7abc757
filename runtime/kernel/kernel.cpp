#include "runtime/kernel/kernel.h"

#include <algorithm>

#include "runtime/kernel/dlpack_types.h"
#include "runtime/kernel/frame.h"
#include "runtime/model/model.h"

namespace autotune {
namespace {

std::vector<Parameter> parameters_of(const Signature& signature) {
  std::vector<Parameter> parameters;
  parameters.reserve(signature.inputs.size() + signature.outputs.size());
  for (const TensorSpec& spec : signature.inputs) parameters.emplace_back(spec, signature.symbols, false);
  for (const TensorSpec& spec : signature.outputs) parameters.emplace_back(spec, signature.symbols, true);
  return parameters;
}

}  // namespace

Kernel::Kernel(std::shared_ptr<const Program> program, int threads, const Signature* names)
    : program_(std::move(program)),
      signature_(names != nullptr ? *names : program_->manifest.op.signature),
      threads_(threads),
      device_type_(program_->manifest.build.device == "cuda" ? kDLCUDA : kDLCPU),
      parameters_(parameters_of(signature_)),
      solver_(signature_.symbols, parameters_),
      versions_(std::make_unique<Versions>(program_)) {
  const Signature& stored = program_->manifest.op.signature;
  if (signature_.inputs.size() != stored.inputs.size() ||
      signature_.outputs.size() != stored.outputs.size() ||
      signature_.symbols.size() != stored.symbols.size()) {
    internal_error("the signature is not that of the op {}", program_->manifest.op.id);
  }
  for (int input = 0; input < std::ssize(signature_.inputs); ++input) passed_.push_back(input);
  int input = static_cast<int>(passed_.size() - program_->values.size());
  for (std::size_t value = 0; value < program_->values.size(); ++value) {
    void* const data = program_->gpu ? cuda::as_pointer(program_->values_on_gpu[value]->address())
                                     : program_->values[value].data();
    const TensorSpec& spec = signature_.inputs[input];
    std::vector<std::int64_t> shape = evaluate(spec.shape, {});
    bind(input++, {data,
                   {static_cast<DLDeviceType>(device_type_), program_->gpu ? program_->gpu->ordinal() : 0},
                   static_cast<int>(shape.size()),
                   to_dlpack(spec.dtype),
                   shape.data(),
                   nullptr,
                   0});
  }
  const auto is_constant = [&](int passed) { return signature_.inputs[passed].constant; };
  packs_constants_ = !bound_.empty() && std::none_of(passed_.begin(), passed_.end(), is_constant);
}

Kernel::~Kernel() = default;

std::shared_ptr<BoundTensor> Kernel::bind(int input, const DLTensor& tensor) {
  auto bound = std::make_shared<BoundTensor>(input, tensor);
  bound_.push_back(bound);
  std::erase(passed_, input);
  return bound;
}

void Kernel::accept_unaligned_inputs() {
  accepts_unaligned_inputs_ = true;
  for (std::size_t i = 0; i < signature_.inputs.size(); ++i) parameters_[i].allow_any_alignment();
}

int Kernel::overwritten_input(std::size_t output) const {
  const auto found = std::find(passed_.begin(), passed_.end(), signature_.outputs[output].into.value_or(-1));
  return found == passed_.end() ? -1 : static_cast<int>(found - passed_.begin());
}

std::string Kernel::inputs_text() const {
  std::string names;
  for (const int input : passed_) names += (names.empty() ? "" : ", ") + signature_.inputs[input].name;
  return fmt::format("{} input{} ({})", passed_.size(), passed_.size() == 1 ? "" : "s", names);
}

Kernel::Serving Kernel::serving() const {
  if (const Model* model = program_->model.get())
    return {program_, model->updates(), model->is_provisional()};
  const FrameLease lease(0, 0);
  const Version& version = versions_->acquire(lease.frame().hold);
  const std::vector<Bucket>& buckets = version.program->manifest.buckets;
  return {version.program, version.number, std::ranges::any_of(buckets, &Bucket::provisional)};
}

bool Kernel::refresh() const {
  const bool changed = versions_->refresh();
  return (program_->model && program_->model->refresh()) || changed;
}

std::unique_ptr<Kernel> Kernel::prepare(std::span<const DLTensor> constants,
                                        const AutotuneRunOptions& options, Binding binding) const {
  std::vector<int> wanted = passed_;
  std::erase_if(wanted, [&](int input) { return !signature_.inputs[input].constant; });
  if (constants.size() != wanted.size()) {
    bad_input("the kernel has {} constant input{} to prepare, but got {}", wanted.size(),
              wanted.size() == 1 ? "" : "s", constants.size());
  }
  auto prepared = std::make_unique<Kernel>(program_, threads_, &signature_);
  prepared->passed_ = passed_;
  prepared->bound_ = bound_;
  if (accepts_unaligned_inputs_) prepared->accept_unaligned_inputs();
  std::vector<std::shared_ptr<BoundTensor>> added;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    parameters_[wanted[i]].check_type(constants[i]);
    added.push_back(prepared->bind(wanted[i], constants[i]));
  }
  const auto symbols = prepared->check_bound_inputs(options);
  for (const auto& bound : added) {
    parameters_[bound->input()].check_memory(bound->tensor(), bound->extent(), device_type_);
    if (binding == Binding::Copy)
      bound->take_copy(program_->gpu.get(), options.stream, program_->manifest.op.name);
  }
  if (serving().updates > 0) prepared->refresh();  // it starts from the program that was opened
  prepared->packs_constants_ = true;
  if (symbols && !program_->model) prepared->pack_for(*symbols, options);
  return prepared;
}

// As far as they can be checked without a call. Gives the symbols' values, if they settle every one.
std::optional<std::vector<std::int64_t>> Kernel::check_bound_inputs(const AutotuneRunOptions& options) const {
  std::vector<const DLTensor*> tensors(parameters_.size());
  std::vector<std::int64_t> low(signature_.symbols.size()), high(low);
  for (const auto& bound : bound_) tensors[bound->input()] = &bound->tensor();
  solver_.narrow(tensors.data(), options.symbols, low.data(), high.data());

  const auto is_known = [&](const SizeFormula& formula) {
    return std::all_of(formula.symbols().begin(), formula.symbols().end(),
                       [&](int symbol) { return low[symbol] == high[symbol]; });
  };
  for (const auto& bound : bound_) {
    const Parameter& parameter = parameters_[bound->input()];
    if (std::all_of(parameter.dimensions().begin(), parameter.dimensions().end(),
                    [&](const auto& dim) { return is_known(dim.size) && is_known(dim.stride); })) {
      parameter.check_layout(bound->tensor(), low.data());
    }
  }
  return low == high ? std::optional(low) : std::nullopt;
}

void Kernel::pack_for(std::span<const std::int64_t> symbols, const AutotuneRunOptions& options) const {
  std::vector<void*> args(parameters_.size());
  for (const auto& bound : bound_) args[bound->input()] = first_element(bound->tensor());
  const FrameLease lease(0, 0);
  Version& version = versions_->acquire(lease.frame().hold);
  const Route& route = version.find_route(symbols);
  version.packs.packed(route, find_tiling(route, symbols.data(), lease.frame().tiling), args.data(),
                       context(options));
}

}  // namespace autotune
