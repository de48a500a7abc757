#include "runtime/execute/plan_executable.h"

#include <algorithm>

#include "runtime/execute/call_trace.h"
#include "runtime/execute/workspace.h"

namespace autotune {
namespace {

std::size_t aligned_bytes(std::int64_t bytes) {
  constexpr std::int64_t kMostBytes = std::int64_t{1} << 48;  // so that sums cannot wrap
  constexpr std::int64_t kAlignment = AUTOTUNE_BUFFER_ALIGNMENT;
  return (std::clamp<std::int64_t>(bytes, 0, kMostBytes) + kAlignment - 1) / kAlignment * kAlignment;
}

}  // namespace

std::unique_ptr<Executable> make_executable(std::shared_ptr<const LoadedBuild> build, int threads,
                                            Constants constants) {
  if (build->manifest.build.is_plan())
    return std::make_unique<PlanExecutable>(std::move(build), threads, constants);
  return std::make_unique<LibraryExecutable>(std::move(build), threads, constants);
}

PlanExecutable::PlanExecutable(std::shared_ptr<const LoadedBuild> build, int threads, Constants constants,
                               std::function<void(std::size_t)> after_step)
    : opened_(std::move(build)),
      plan_(opened_->plan),
      versions_(opened_),
      after_step_(std::move(after_step)),
      arg_count_(opened_->manifest.op.signature.inputs.size() +
                 opened_->manifest.op.signature.outputs.size()),
      symbol_count_(static_cast<int>(opened_->manifest.op.signature.symbols.size())),
      bytes_moved_(bytes_of_tensors(opened_->manifest.op.signature)),
      copies_cache_(plan_.steps.size()) {
  for (const Size& bytes : plan_.buffer_bytes) buffer_bytes_.emplace_back(bytes, plan_.symbols);
  for (const PlanView& view : plan_.views) view_offsets_.emplace_back(view.offset_bytes, plan_.symbols);
  for (const PlanCache& cache : plan_.caches) copies_cache_[cache.copy_step] = true;
  const auto first_value = std::ssize(opened_->manifest.op.signature.inputs) - std::ssize(opened_->values);
  for (const PlanStep& step : plan_.steps) {
    Weights weights;
    for (const int place : step.inputs) {
      const std::ptrdiff_t value = place - first_value;
      weights.push_back(value >= 0 && value < std::ssize(opened_->values) ? opened_->values[value] : nullptr);
    }
    steps_.push_back(std::make_unique<LibraryExecutable>(opened_->pieces[step.op], threads, constants,
                                                         std::move(weights)));
    most_step_args_ = std::max(most_step_args_, step.inputs.size() + step.outputs.size());
    most_step_symbols_ = std::max(most_step_symbols_, step.symbols.size());
  }
}

void PlanExecutable::bind(const PlanStep& step, const std::int64_t* symbols, const std::int64_t* spares,
                          std::span<void* const> places, Frame& frame) const {
  std::ranges::transform(step.symbols, frame.symbols.begin(), [&](int symbol) {
    return symbol < symbol_count_ ? symbols[symbol] : spares != nullptr ? spares[symbol - symbol_count_] : 0;
  });
  const auto address = [&](std::size_t place) { return place < places.size() ? places[place] : nullptr; };
  std::ranges::transform(step.outputs, std::ranges::transform(step.inputs, frame.args.begin(), address).out,
                         address);
}

std::size_t PlanExecutable::buffer_bytes(const std::int64_t* symbols) const {
  std::size_t total = 0;
  for (const SizeFormula& bytes : buffer_bytes_) total += aligned_bytes(bytes(symbols));
  return total;
}

std::size_t PlanExecutable::workspace_bytes(const std::int64_t* symbols) const {
  const FrameLease inner(most_step_args_, most_step_symbols_);
  std::size_t most = 0;
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    bind(plan_.steps[i], symbols, nullptr, {}, inner.frame());
    most = std::max(most, steps_[i]->workspace_bytes(inner.frame().symbols.data()));
  }
  return buffer_bytes(symbols) + most;
}

void PlanExecutable::prepare(const CheckedCall& call) const {
  const FrameLease inner(most_step_args_, most_step_symbols_);
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    bind(plan_.steps[i], call.frame.symbols.data(), nullptr, {call.frame.args.data(), arg_count_},
         inner.frame());
    steps_[i]->prepare({inner.frame(), call.options});
  }
}

void PlanExecutable::for_each_step(const CheckedCall& call, const auto& visit) const {
  const FrameLease inner(most_step_args_, most_step_symbols_);
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    if (call.spares != nullptr && copies_cache_[i]) continue;
    bind(plan_.steps[i], call.frame.symbols.data(), call.spares, call.frame.args, inner.frame());
    visit(i, inner.frame());
  }
}

void PlanExecutable::run_as_one_launch(const CheckedCall& call, const AutotuneRunOptions& options) const {
  Replays::Key key{reinterpret_cast<std::intptr_t>(options.workspace)};
  for (const void* address : std::span(call.frame.args).first(arg_count_))
    key.push_back(reinterpret_cast<std::intptr_t>(address));
  for_each_step(call, [&](std::size_t i, Frame& frame) {
    key.insert(key.end(), frame.symbols.data(), frame.symbols.data() + plan_.steps[i].symbols.size());
    key.push_back(steps_[i]->admit(frame));
  });
  key.insert(key.end(), call.frame.symbols.data(), call.frame.symbols.data() + symbol_count_);
  replays_.run(*opened_->device, std::move(key), options.stream, [&](void* stream) {
    AutotuneRunOptions on_stream = options;
    on_stream.stream = stream;
    for_each_step(call, [&](std::size_t i, Frame& frame) { steps_[i]->launch({frame, on_stream}); });
  });
}

void PlanExecutable::run(const CheckedCall& call) const {
  Frame& frame = call.frame;
  const std::int64_t* symbols = frame.symbols.data();
  versions_.acquire(frame.hold).is_withdrawn ? versions_.poll() : versions_.poll_withdrawals();
  const Version& version = versions_.acquire(frame.hold);
  if (version.is_withdrawn) refuse_withdrawn(*opened_);
  if (call.trace != nullptr) {
    const std::span sizes(symbols, symbol_count_);
    call.trace->describe(sizes, bytes_moved_(symbols), version, version.find_route(sizes), nullptr, nullptr);
  }

  // A step whose kernel was replaced since the caller sized its workspace finds its own.
  if (call.options.workspace != nullptr && serving().updates == 0)
    require_workspace(call.options, workspace_bytes(symbols));
  // An accelerator lends one block to the whole run, so that a replay finds the steps' memory again.
  const Device& device = *opened_->device;
  const bool borrows = !device.is_host() && call.options.workspace == nullptr;
  const std::size_t room = borrows ? workspace_bytes(symbols) : buffer_bytes(symbols);
  const Workspace buffers(device, call, room, false);
  frame.args.resize(std::max(frame.args.size(), arg_count_ + buffer_bytes_.size() + view_offsets_.size()));
  std::size_t used = 0, place = arg_count_;
  for (const SizeFormula& bytes : buffer_bytes_) {
    frame.args[place++] = static_cast<char*>(buffers.data()) + used;
    used += aligned_bytes(bytes(symbols));
  }
  for (std::size_t i = 0; i < view_offsets_.size(); ++i)
    frame.args[place++] = static_cast<char*>(frame.args[plan_.views[i].place]) + view_offsets_[i](symbols);
  AutotuneRunOptions options = call.options;
  if (borrows) options.workspace_bytes = room;
  if (borrows || options.workspace != nullptr) {
    options.workspace = static_cast<char*>(buffers.data()) + used;
    options.workspace_bytes -= used;
  }

  // A profile times each step.
  if (call.trace == nullptr && !after_step_ && device.can_replay_on(options.stream))
    return run_as_one_launch(call, options);
  for_each_step(call, [&](std::size_t i, Frame& inner) {
    with_trace(*opened_->pieces[plan_.steps[i].op],
               [&](CallTrace* trace) { steps_[i]->run({inner, options, trace}); });
    if (after_step_) after_step_(i);
  });
  if (call.trace != nullptr) call.trace->finish();
}

bool PlanExecutable::refresh() const {
  bool changed = versions_.refresh();
  for (const auto& step : steps_) changed |= step->refresh();
  return changed;
}

Serving PlanExecutable::serving() const {
  Serving all{opened_};
  for (const auto& step : steps_) {
    const Serving one = step->serving();
    all.updates += one.updates;
    all.provisional |= one.provisional;
  }
  return all;
}

void PlanExecutable::for_each_build(const VisitBuild& visit) const {
  visit(*opened_, *opened_);
  for (const auto& step : steps_) step->for_each_build(visit);
}

}  // namespace autotune
