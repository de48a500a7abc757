#include "runtime/kernel/kernel.h"

#include <algorithm>

#include "runtime/execute/frame.h"
#include "runtime/kernel/dlpack_types.h"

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

Kernel::Kernel(std::shared_ptr<const LoadedBuild> build, int threads, Signature signature)
    : build_(std::move(build)),
      signature_(std::move(signature)),
      threads_(threads),
      device_id_(build_->device->id()),
      parameters_(parameters_of(signature_)),
      solver_(signature_.symbols, parameters_) {}

Kernel::Kernel(const std::shared_ptr<const LoadedBuild>& build, int threads, const Signature* names)
    : Kernel(build, threads, names != nullptr ? *names : build->manifest.op.signature) {
  const Signature& stored = build_->manifest.op.signature;
  if (signature_.inputs.size() != stored.inputs.size() ||
      signature_.outputs.size() != stored.outputs.size() ||
      signature_.symbols.size() != stored.symbols.size()) {
    internal_error("the signature is not that of the op {}", build_->manifest.op.id);
  }
  for (int input = 0; input < std::ssize(signature_.inputs); ++input) passed_.push_back(input);
  int input = static_cast<int>(passed_.size() - build_->values.size());
  for (const auto& value : build_->values) {
    const TensorSpec& spec = signature_.inputs[input];
    std::vector<std::int64_t> shape = evaluate(spec.shape, {});
    bind(input++,
         {value->data(), device_id_, static_cast<int>(shape.size()), to_dlpack(spec.dtype), shape.data()});
  }
  const auto is_constant = [&](int passed) { return signature_.inputs[passed].constant; };
  const bool packs = !bound_.empty() && std::ranges::none_of(passed_, is_constant);
  executable_ = make_executable(build_, threads_, packs ? Constants::Stay : Constants::Vary);
  if (packs && signature_.symbols.empty()) pack_for({}, AUTOTUNE_RUN_OPTIONS_INIT);
}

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

std::unique_ptr<Kernel> Kernel::prepare(std::span<const DLTensor> constants,
                                        const AutotuneRunOptions& options, Binding binding) const {
  std::vector<int> wanted = passed_;
  std::erase_if(wanted, [&](int input) { return !signature_.inputs[input].constant; });
  if (constants.size() != wanted.size()) {
    bad_input("the kernel has {} constant input{} to prepare, but got {}", wanted.size(),
              wanted.size() == 1 ? "" : "s", constants.size());
  }
  std::unique_ptr<Kernel> prepared(new Kernel(build_, threads_, signature_));
  prepared->executable_ = wanted.empty() ? executable_ : make_executable(build_, threads_, Constants::Stay);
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
    parameters_[bound->input()].check_memory(bound->tensor(), bound->extent(), device_id_);
    if (binding == Binding::Copy) bound->take_copy(build_->device, options.stream, build_->manifest.op.name);
  }
  if (serving().updates > 0) prepared->refresh();  // it starts from the build that was opened
  if (symbols) prepared->pack_for(*symbols, options);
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
  const FrameLease lease(parameters_.size(), symbols.size());
  Frame& frame = lease.frame();
  std::ranges::fill(frame.args, nullptr);
  std::ranges::copy(symbols, frame.symbols.begin());
  for (const auto& bound : bound_) frame.args[bound->input()] = first_element(bound->tensor());
  executable_->prepare({frame, options});
}

}  // namespace autotune
