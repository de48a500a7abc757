// The sizes at which a workload is tuned when the user names none.
#include <algorithm>

#include "driver/workload/workload.h"

namespace autotune::driver {
namespace {

struct UsualPoint {
  std::int64_t batch;
  std::int64_t other;
};

constexpr UsualPoint kMiddlePoint{1, 128};
constexpr UsualPoint kUsualPoints[] = {{1, 16}, kMiddlePoint, {8, 128}};
constexpr UsualPoint kPointsOfBatchAlone[] = {{1, 1}, {16, 1}, {128, 1}};
// A trial at sizes with a larger tensor would take much of a piece's budget.
constexpr double kMostUnaskedTensorBytes = 64 << 20;

// It leads an input that has more dimensions, and is never a later one.
bool is_batch(const Signature& signature, const Symbol& symbol) {
  bool leads = false;
  for (const TensorSpec& input : signature.inputs) {
    if (input.shape.size() < 2) continue;
    if (std::count(input.shape.begin() + 1, input.shape.end(), Size::of(symbol)) > 0) return false;
    leads |= input.shape[0] == Size::of(symbol);
  }
  return leads;
}

Dims completed(const Signature& signature, Dims dims, const UsualPoint& point) {
  for (const Symbol& symbol : signature.symbols) {
    const std::int64_t usual = is_batch(signature, symbol) ? point.batch : point.other;
    dims.try_emplace(symbol.name, std::vector{std::clamp(usual, symbol.min, symbol.max)});
  }
  return dims;
}

bool is_affordable(const Workload& model, const SymbolValues& sizes) {
  return std::ranges::all_of(model.values(), [&](const TensorSpec& value) {
    return value.constant || tensor_bytes({.inputs = {value}}, sizes) <= kMostUnaskedTensorBytes;
  });
}

}  // namespace

// A model gets a few points, from a short single call to a batch.
std::vector<SizeBucket> Workload::plan_sizes(const Dims& dims) const {
  if (!is_cut()) return plan_buckets(signature(), dims);
  if (!dims.empty()) return plan_buckets(signature(), completed(signature(), dims, kMiddlePoint));
  const bool batch_alone = std::ranges::all_of(
      signature().symbols, [&](const Symbol& symbol) { return is_batch(signature(), symbol); });
  std::vector<SizeBucket> points;
  for (const UsualPoint& usual : batch_alone ? kPointsOfBatchAlone : kUsualPoints) {
    const SizeBucket point = plan_buckets(signature(), completed(signature(), {}, usual)).front();
    if (points.empty() || (point.sizes != points.back().sizes && is_affordable(*this, point.sizes)))
      points.push_back(point);
  }
  return points;
}

// Defaults for a middling size serve the smallest well, but not the other way round.
SymbolValues Workload::sizes_to_serve(SymbolValues first) const {
  constexpr std::int64_t kMiddlingSize = 48;
  constexpr double kMostAddedBytes = 32 << 20;
  const std::vector<Symbol>& symbols = signature().symbols;
  for (const Symbol& symbol : symbols)
    first[symbol.name] =
        std::clamp<std::int64_t>(std::max<std::int64_t>(first[symbol.name], 1), symbol.min, symbol.max);
  const auto largest_bytes = [&](const SymbolValues& sizes) {
    double most = 0;
    for (const auto* specs : {&signature().inputs, &signature().outputs, &values()}) {
      for (const TensorSpec& spec : *specs)
        most = std::max(most, spec.constant ? 0 : tensor_bytes({.inputs = {spec}}, sizes));
    }
    return most;
  };
  const double most_bytes = largest_bytes(first) + kMostAddedBytes;
  const auto is_a_batch = [&](const Symbol& symbol) { return is_batch(signature(), symbol); };
  for (const Symbol& symbol : symbols) {
    if (is_a_batch(symbol) && !std::ranges::all_of(symbols, is_a_batch)) continue;
    SymbolValues raised = first;
    raised[symbol.name] = std::max(first[symbol.name], std::min(kMiddlingSize, symbol.max));
    if (largest_bytes(raised) <= most_bytes) first = std::move(raised);
  }
  return first;
}

SymbolValues Workload::choose_sizes(const Dims& dims) const {
  return driver::choose_sizes(signature(), is_cut() ? completed(signature(), dims, kMiddlePoint) : dims);
}

}  // namespace autotune::driver
