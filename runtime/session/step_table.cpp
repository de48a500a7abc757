#include "runtime/session/step_table.h"

#include <algorithm>
#include <ranges>

namespace autotune {

StepTable::StepTable(const ModelSource& source, int threads)
    : source_(source), threads_(threads), is_bundle_(source.store().is_bundle()) {
  add_recorded();
}

void StepTable::add_recorded() {
  for (StepRecord& record : source_.recorded_steps()) add(std::move(record));
}

StepTable::Step& StepTable::add(StepRecord record) {
  std::string text = write_record(record);
  const std::lock_guard lock(mutex_);
  std::vector<Step*>& known = by_situation_[record.situation];
  if (const auto same = std::ranges::find(known, text, &Step::text); same != known.end()) return **same;
  Step& step = steps_.emplace_back();
  step.text = std::move(text);
  step.control = std::move(record.control);
  step.is_last_resort = record.op.is_makeshift;
  if (step.control.graphs.empty()) step.variant.emplace(std::move(record.op));
  known.insert(known.begin(), &step);
  std::ranges::stable_partition(known, [](const Step* one) {
    return one->variant && one->variant->record().is_tuned_whole && !one->variant->record().is_makeshift;
  });
  return step;
}

// A model that must be read again for each size would otherwise keep ever more kernels.
void StepTable::note_opened(Step& step) {
  constexpr std::size_t kMostOpenKernels = 256;
  std::unique_lock lock(mutex_);
  opened_.push_back(&step);
  if (opened_.size() <= kMostOpenKernels) return;
  Step& oldest = *opened_.front();
  opened_.pop_front();
  lock.unlock();
  const std::lock_guard closing(oldest.mutex);
  oldest.kernel = nullptr;
}

std::optional<StepTable::Choice> StepTable::try_step(Step& step, const Values& values,
                                                     const Array& random_state, bool takes_any) {
  if (!step.variant) return Choice{&step.control};
  std::optional<Variant::Call> call = step.variant->bind(values, random_state);
  if (!call) return std::nullopt;
  std::unique_lock lock(step.mutex);
  if (step.kernel) return Choice{nullptr, &*step.variant, step.kernel, std::move(*call)};
  if (step.is_last_resort && !takes_any) return std::nullopt;
  try {
    const auto build = load_build(source_.store(), step.variant->record().op_id, {.threads = threads_});
    step.is_last_resort |= build->manifest.build.threads != threads_;
    if (step.is_last_resort && !takes_any) return std::nullopt;
    auto kernel = std::make_shared<Kernel>(build, threads_, &step.variant->signature());
    kernel->accept_unaligned_inputs();
    step.kernel = std::move(kernel);
  } catch (const NotFoundError&) {
    step.is_last_resort = true;
    return std::nullopt;
  }
  Choice choice{nullptr, &*step.variant, step.kernel, std::move(*call)};
  lock.unlock();
  note_opened(step);
  return choice;
}

std::optional<StepTable::Choice> StepTable::find(const std::string& situation, const Values& values,
                                                 const Array& random_state, bool takes_any) {
  std::vector<Step*> known;
  if (const std::lock_guard lock(mutex_); by_situation_.contains(situation)) known = by_situation_[situation];
  for (Step* step : known) {
    if (auto choice = try_step(*step, values, random_state, takes_any)) return choice;
  }
  return std::nullopt;
}

StepTable::Choice StepTable::choose(const std::string& scope, const Values& values,
                                    const Array& random_state) {
  const std::string situation = situation_of(scope, std::views::keys(values));
  if (auto choice = find(situation, values, random_state, false)) return std::move(*choice);
  const std::lock_guard only_maker(making_);
  add_recorded();  // another thread or process may just have made one
  if (auto choice = find(situation, values, random_state, false)) return std::move(*choice);
  if (auto choice = is_bundle_ ? find(situation, values, random_state, true) : std::nullopt)
    return std::move(*choice);
  try {
    return make_and_choose(scope, values, random_state);
  } catch (const Error& error) {
    if (auto choice = error.kind() == ErrorKind::Unavailable ? find(situation, values, random_state, true)
                                                             : std::nullopt)
      return std::move(*choice);
    if (!is_bundle_ || error.kind() == ErrorKind::Interrupted) throw;
    throw NotFoundError(
        fmt::format("the bundle {} has no op for these inputs: serve such a call from a store, and export "
                    "the model again ({})",
                    source_.store().root(), error.what()));
  }
}

StepTable::Choice StepTable::make_and_choose(const std::string& scope, const Values& values,
                                             const Array& random_state) {
  Step& made = add(source_.make_step(scope, values));
  if (auto choice = try_step(made, values, random_state, true)) return std::move(*choice);
  load_build(source_.store(), made.variant.value().record().op_id,
             {.threads = threads_});  // it says what is missing
  bad_input("the model cannot take inputs of these sizes");
}

std::vector<std::shared_ptr<const Kernel>> StepTable::kernels() {
  std::unique_lock lock(mutex_);
  const std::deque<Step*> opened = opened_;
  lock.unlock();
  std::vector<std::shared_ptr<const Kernel>> found;
  for (Step* step : opened) {
    if (const std::lock_guard own(step->mutex); step->kernel) found.push_back(step->kernel);
  }
  return found;
}

}  // namespace autotune
