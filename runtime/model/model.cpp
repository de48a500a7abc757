#include "runtime/model/model.h"

#include <algorithm>
#include <memory_resource>

#include "runtime/kernel/dlpack_types.h"

namespace autotune {
namespace {

// Lists that live on the stack unless they are unusually long, so that a call allocates nothing.
template <std::size_t kBytes>
class StackMemory {
 public:
  template <typename T>
  std::pmr::vector<T> list(std::size_t count) {
    return std::pmr::vector<T>(count, &resource_);
  }

 private:
  alignas(std::max_align_t) std::byte bytes_[kBytes];
  std::pmr::monotonic_buffer_resource resource_{bytes_, kBytes};
};

constexpr std::size_t kStepBytes = 4 << 10;
constexpr std::size_t kPlacesBytes = 16 << 10;

std::size_t aligned_bytes(std::int64_t bytes) {
  constexpr std::int64_t kMostBytes = std::int64_t{1} << 48;  // so that sums cannot wrap
  constexpr std::int64_t kAlignment = AUTOTUNE_BUFFER_ALIGNMENT;
  return (std::min(bytes, kMostBytes) + kAlignment - 1) / kAlignment * kAlignment;
}

void require_fit(bool fits) {
  if (!fits) fail(ErrorKind::WorkFailed, "the model's plan does not fit its ops");
}

bool all_below(const std::vector<int>& indices, std::size_t end) {
  return std::ranges::all_of(indices, [&](int index) { return index >= 0 && index < std::ptrdiff_t(end); });
}

}  // namespace

Model::Model(const Plan& plan, const Signature& signature,
             std::span<const std::shared_ptr<const Program>> ops, std::span<void* const> values, int threads)
    : arg_count_(signature.inputs.size() + signature.outputs.size()) {
  require_fit(plan.symbols.size() == signature.symbols.size());
  if (!ops.empty() && ops[0]->gpu) device_ = {kDLCUDA, ops[0]->gpu->ordinal()};
  for (const Size& bytes : plan.buffer_bytes) buffer_bytes_.emplace_back(bytes, plan.symbols);
  const std::size_t places = arg_count_ + buffer_bytes_.size();
  const auto first_value = static_cast<int>(signature.inputs.size() - values.size());
  for (const PlanStep& step : plan.steps) {
    require_fit(all_below({step.op}, ops.size()) && all_below(step.symbols, plan.symbols.size()) &&
                all_below(step.inputs, places) && all_below(step.outputs, places));
    steps_.push_back(prepare_step(step, ops[step.op], values, first_value, threads));
  }
}

Model::Step Model::prepare_step(const PlanStep& planned, const std::shared_ptr<const Program>& op,
                                std::span<void* const> values, int first_value, int threads) const {
  const Signature& signature = op->manifest.op.signature;
  require_fit(signature.symbols.size() == planned.symbols.size() &&
              signature.inputs.size() == planned.inputs.size() &&
              signature.outputs.size() == planned.outputs.size());
  Step step{std::make_unique<Kernel>(op, threads), planned.symbols};
  std::vector<std::vector<std::int64_t>> shapes(signature.inputs.size());
  std::vector<DLTensor> constants;
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    const TensorSpec& spec = signature.inputs[i];
    if (!spec.constant) {
      step.places.push_back(planned.inputs[i]);
      continue;
    }
    const int value = planned.inputs[i] - first_value;
    require_fit(all_below({value}, values.size()));
    shapes[i] = evaluate(spec.shape, {});
    constants.push_back({values[value], device_, static_cast<int>(shapes[i].size()), to_dlpack(spec.dtype),
                         shapes[i].data()});
  }
  step.places.insert(step.places.end(), planned.outputs.begin(), planned.outputs.end());
  if (!constants.empty())
    step.kernel = step.kernel->prepare(constants, AUTOTUNE_RUN_OPTIONS_INIT, Kernel::Binding::Borrow);
  return step;
}

std::size_t Model::buffer_bytes(const std::int64_t* symbols) const {
  std::size_t total = 0;
  for (const SizeFormula& bytes : buffer_bytes_) total += aligned_bytes(bytes(symbols));
  return total;
}

std::size_t Model::workspace_bytes(const std::int64_t* symbols) const {
  std::size_t most = 0;
  for (const Step& step : steps_) {
    StackMemory<kStepBytes> memory;
    auto sizes = memory.list<std::int64_t>(step.symbols.size());
    std::ranges::transform(step.symbols, sizes.begin(), [&](int symbol) { return symbols[symbol]; });
    most = std::max(most, step.kernel->workspace_bytes(sizes));
  }
  return buffer_bytes(symbols) + most;
}

void Model::run(void* const* args, const std::int64_t* symbols, void* buffers,
                const AutotuneRunOptions& options, const AfterStep& after_step) const {
  StackMemory<kPlacesBytes> memory;
  auto places = memory.list<void*>(arg_count_ + buffer_bytes_.size());
  auto place = std::copy_n(args, arg_count_, places.begin());
  std::size_t used = 0;
  for (const SizeFormula& bytes : buffer_bytes_) {
    *place++ = static_cast<char*>(buffers) + used;
    used += aligned_bytes(bytes(symbols));
  }
  AutotuneRunOptions for_steps = options;
  if (options.workspace != nullptr) {
    for_steps.workspace = static_cast<char*>(buffers) + used;
    for_steps.workspace_bytes -= used;
  }
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    run_step(steps_[i], places, symbols, for_steps);
    if (after_step) after_step(i);
  }
}

void Model::run_step(const Step& step, std::span<void* const> places, const std::int64_t* symbols,
                     AutotuneRunOptions options) const {
  const Kernel& kernel = *step.kernel;
  const std::size_t input_count = kernel.passed_inputs().size();
  const auto parameter = [&](std::size_t i) -> const Parameter& {
    return i < input_count ? kernel.input(i) : kernel.output(i - input_count);
  };
  std::size_t dimensions = 0;
  for (std::size_t i = 0; i < step.places.size(); ++i) dimensions += parameter(i).dimensions().size();

  StackMemory<kStepBytes> memory;
  auto sizes = memory.list<std::int64_t>(step.symbols.size());
  auto shapes = memory.list<std::int64_t>(dimensions);
  auto tensors = memory.list<DLTensor>(step.places.size());
  std::ranges::transform(step.symbols, sizes.begin(), [&](int symbol) { return symbols[symbol]; });
  std::int64_t* shape = shapes.data();
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    tensors[i].shape = shape;
    parameter(i).describe(sizes.data(), tensors[i]);
    tensors[i].data = places[step.places[i]];
    tensors[i].device = device_;
    shape += tensors[i].ndim;
  }
  options.symbols = sizes.data();
  kernel.run(std::span(tensors).first(input_count), std::span(tensors).subspan(input_count), options);
}

std::vector<const Kernel*> Model::kernels() const {
  std::vector<const Kernel*> kernels;
  kernels.reserve(steps_.size());
  for (const Step& step : steps_) kernels.push_back(step.kernel.get());
  return kernels;
}

void Model::check_finished_runs() const {
  for (const Step& step : steps_) step.kernel->check_finished_runs();
}

int Model::updates() const {
  int updates = 0;
  for (const Step& step : steps_) updates += step.kernel->serving().updates;
  return updates;
}

bool Model::is_provisional() const {
  return std::ranges::any_of(steps_, [](const Step& step) { return step.kernel->serving().provisional; });
}

bool Model::refresh() const {
  bool changed = false;
  for (const Step& step : steps_) changed |= step.kernel->refresh();
  return changed;
}

void run_model(const Program& program, void* const* args, const std::int64_t* symbols, AlignedBuffer& scratch,
               const AutotuneRunOptions& options) {
  const Model& model = *program.model;
  if (options.workspace != nullptr) {
    // A step whose kernel was replaced since the caller asked finds its own.
    const std::size_t needed = model.workspace_bytes(symbols);
    if (options.workspace_bytes < needed &&
        (model.updates() == 0 || options.workspace_bytes < model.buffer_bytes(symbols)))
      bad_input("the workspace has {} bytes, but the call needs {}", options.workspace_bytes, needed);
    if (reinterpret_cast<std::uintptr_t>(options.workspace) % AUTOTUNE_BUFFER_ALIGNMENT != 0)
      bad_input("the workspace is not aligned to {} bytes", AUTOTUNE_BUFFER_ALIGNMENT);
    return model.run(args, symbols, options.workspace, options);
  }
  if (!program.gpu) return model.run(args, symbols, scratch.reserve(model.buffer_bytes(symbols)), options);
  const cuda::Device::Current current(*program.gpu);
  const cuda::StreamBuffer buffers(model.buffer_bytes(symbols), options.stream);
  model.run(args, symbols, buffers.data(), options);
}

std::shared_ptr<const Model> load_model(const Store& store, const Program& model, std::string_view plan_text,
                                        const ProgramRequest& request, std::vector<std::string>& notes) {
  const Plan plan = read_plan(plan_text);
  if (!plan.refusal.empty())
    fail(ErrorKind::WorkFailed, "only parts of the model were tuned: {}", plan.refusal);
  const std::vector<std::string>& ids = model.manifest.build.pieces;
  require_fit(plan.builds.size() == ids.size());
  std::vector<std::shared_ptr<const Program>> ops;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    ProgramRequest for_op = request;
    for_op.is_piece = true;
    if (!request.build_id.empty()) for_op.build_id = plan.builds[i];
    const Program& op = *ops.emplace_back(load_program(store, ids[i], for_op));
    for (const std::string& note : op.notes) notes.push_back(op.manifest.op.name + ": " + note);
  }
  std::vector<void*> values;
  values.reserve(model.values.size());
  for (std::size_t i = 0; i < model.values.size(); ++i)
    values.push_back(model.gpu ? cuda::as_pointer(model.values_on_gpu[i]->address())
                               : model.values[i].data());
  return std::make_shared<const Model>(plan, model.manifest.op.signature, ops, values, request.threads);
}

}  // namespace autotune
