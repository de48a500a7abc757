#include "driver/workload/make_plan.h"

#include <algorithm>
#include <numeric>

#include "driver/workload/workload.h"

namespace autotune::driver {
namespace {

class BufferPool {
 public:
  explicit BufferPool(SymbolValues usual) : usual_(std::move(usual)) {}

  // Of the free buffers, the nearest in size; of those, the last that was freed, which is still in cache.
  int take(const Size& bytes) {
    const auto distance = [&](int buffer) {
      return std::abs(bytes_[buffer].evaluate(usual_) - bytes.evaluate(usual_));
    };
    const auto nearest = std::ranges::min_element(free_, {}, distance);
    if (nearest == free_.end()) {
      bytes_.push_back(bytes);
      return static_cast<int>(bytes_.size()) - 1;
    }
    const int buffer = *nearest;
    free_.erase(nearest);
    if (held_.emplace(buffer, bytes).second) bytes_[buffer] = max(bytes_[buffer], bytes);
    return buffer;
  }

  void give_back(int buffer) { free_.insert(free_.begin(), buffer); }
  const std::vector<Size>& bytes() const { return bytes_; }

 private:
  SymbolValues usual_;
  std::vector<Size> bytes_;
  std::vector<int> free_;
  std::set<std::pair<int, Size>> held_;  // so that a size is in a buffer's maximum once
};

}  // namespace

Plan make_plan(const Workload& model) {
  const Signature& signature = model.signature();
  Plan plan{.symbols = model.cut().symbols, .refusal = model.coverage().refusal};
  if (!plan.refusal.empty()) return plan;

  const std::vector<TensorSpec>& values = model.values();
  const auto first_buffer = static_cast<int>(signature.inputs.size() + signature.outputs.size());
  const std::vector<codegen::GrowingCache>& caches = model.cut().caches;
  const int first_temporary = first_buffer + 2 * static_cast<int>(caches.size());
  plan.steps = model.steps();
  std::vector<const PlanStep*> last_use(values.size());
  for (const PlanStep& step : plan.steps) {
    for (const int value : step.inputs) last_use[value] = &step;
    for (const int value : step.outputs) last_use[value] = &step;
  }

  BufferPool pool(model.choose_sizes({}));
  std::vector<int> place(values.size());
  std::iota(place.begin(), place.end(), 0);
  for (const PlanStep& step : plan.steps) {
    for (const int value : step.outputs) {
      if (value < first_temporary) continue;
      place[value] = first_buffer + pool.take(values[value].dense_bytes());
    }
    for (const auto* tensors : {&step.inputs, &step.outputs}) {
      for (const int value : *tensors) {
        if (value >= first_temporary && last_use[value] == &step) pool.give_back(place[value] - first_buffer);
      }
    }
  }
  plan.buffer_bytes = pool.bytes();
  for (const codegen::GrowingCache& cache : caches) {
    place[cache.old_part] = cache.output;
    place[cache.new_part] = first_buffer + static_cast<int>(plan.buffer_bytes.size() + plan.views.size());
    plan.views.push_back({cache.output, cache.new_part_at});
    plan.caches.push_back({cache.input, cache.output, cache.axis, cache.spare,
                           static_cast<int>(last_use[cache.old_part] - plan.steps.data())});
  }
  for (PlanStep& step : plan.steps) {
    for (auto* tensors : {&step.inputs, &step.outputs}) {
      for (int& value : *tensors) value = place[value];
    }
  }
  return plan;
}

Plan make_plan(const Workload& model, std::span<const UnitUse> uses) {
  Plan plan = make_plan(model);
  for (int op = 0; op < std::ssize(uses); ++op) {
    for (const std::size_t step : uses[op].steps) plan.steps[step].op = op;
  }
  return plan;
}

}  // namespace autotune::driver
