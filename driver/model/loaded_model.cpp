#include "driver/model/loaded_model.h"

#include <cstring>

#include "driver/measure/op_problem.h"
#include "driver/model/make_plan.h"
#include "runtime/base/error.h"

namespace autotune::driver {
namespace {

std::size_t dense_bytes(const TensorSpec& spec, const SymbolValues& sizes) {
  return element_count(spec.shape).evaluate(sizes) * byte_size(spec.dtype);
}

}  // namespace

void require_config_of_model(const ConfigChoice& choice) {
  if (!choice.overrides.empty()) {
    bad_input(
        "each piece of a model has its own knobs, so its config is best, default, rank:N or random:SEED");
  }
}

LoadedModel::LoadedModel(const ModelOp& model, const Settings& settings, const ConfigChoice& choice,
                         BoundInputs inputs)
    : model_(model),
      settings_(settings),
      target_(parse_target(settings.target)),
      sizes_(inputs.sizes),
      symbols_(in_symbol_order(model.signature(), sizes_)) {
  model.require_whole();
  require_runnable(target_);
  require_config_of_model(choice);

  Plan plan = make_plan(model);
  std::vector<std::shared_ptr<const Program>> ops;
  for (const PieceUse& use : model.uses_at(sizes_)) {
    for (const std::size_t step : use.steps) plan.steps[step].op = static_cast<int>(ops.size());
    ops.push_back(load_piece(*model.pieces()[use.piece], use.sizes, choice));
  }

  if (target_.is_cuda()) gpu_ = std::make_unique<cuda::Device>(0);
  for (Tensor& tensor : inputs.tensors) {
    args_.push_back(place(tensor.bytes.size(), tensor.bytes.data()));
    tensor = {};
  }
  const std::span<void* const> values = std::span(args_).last(model.info().values.size());
  runner_ = std::make_unique<autotune::Model>(plan, model.signature(), ops, values, threads_);
  for (const TensorSpec& output : model.signature().outputs)
    args_.push_back(place(dense_bytes(output, sizes_)));
  buffers_ = place(runner_->buffer_bytes(symbols_.data()));
}

std::shared_ptr<const Program> LoadedModel::load_piece(const Op& piece, const SymbolValues& sizes,
                                                       const ConfigChoice& choice) {
  Builder builder(piece, settings_);
  ChosenKernel chosen = choose_kernel(builder, sizes, choice);
  build_chosen(builder, {&chosen, 1}, shipped_tiling_mode(builder));
  verify_if_fallback(builder, sizes, choice, chosen);
  threads_ = builder.settings().threads;
  origin_ = origin_.empty() || origin_ == chosen.origin ? chosen.origin : "best";
  return load_lone_library(chosen.kernel.library, {piece.info().id, piece.info().name, piece.signature()},
                           {.device = target_.device}, config_text_for_manifest(chosen.kernel.config), {});
}

void* LoadedModel::place(std::size_t bytes, const std::byte* contents) {
  if (!gpu_) {
    void* const memory = on_cpu_.emplace_back(bytes + 1).data();
    if (contents != nullptr) std::memcpy(memory, contents, bytes);
    return memory;
  }
  const cuda::Device::Current current(*gpu_);
  const cuda::Address address =
      on_gpu_.emplace_back(std::make_unique<cuda::Buffer>(*gpu_, bytes + 1))->address();
  if (contents != nullptr) cuda::check(cuda::api().upload(address, contents, bytes), "copy to the GPU");
  return cuda::as_pointer(address);
}

void LoadedModel::run(const autotune::Model::AfterStep& after_step) {
  throw_if_cancelled(settings_.cancelled);
  const auto finish = [&] {
    if (!gpu_) return;
    const cuda::Device::Current current(*gpu_);
    cuda::check(cuda::api().synchronize_stream(nullptr), "run the model");
  };
  autotune::Model::AfterStep after_finished_step;
  if (after_step) {
    after_finished_step = [&](std::size_t step) {
      finish();
      after_step(step);
    };
  }
  runner_->run(args_.data(), symbols_.data(), buffers_, AUTOTUNE_RUN_OPTIONS_INIT, after_finished_step);
  finish();
  runner_->check_finished_runs();
}

std::vector<Tensor> LoadedModel::outputs() {
  std::vector<Tensor> tensors;
  for (const TensorSpec& spec : model_.signature().outputs) {
    const void* const data = args_[model_.signature().inputs.size() + tensors.size()];
    std::vector<std::byte>& bytes =
        tensors.emplace_back(Tensor{spec.dtype, evaluate(spec.shape, sizes_)}).bytes;
    bytes.resize(dense_bytes(spec, sizes_));
    if (bytes.empty()) continue;
    if (gpu_) {
      const cuda::Device::Current current(*gpu_);
      cuda::check(cuda::api().download(bytes.data(), reinterpret_cast<cuda::Address>(data), bytes.size()),
                  "copy from the GPU");
    } else {
      std::memcpy(bytes.data(), data, bytes.size());
    }
  }
  return tensors;
}

}  // namespace autotune::driver
