#include "driver/model/model_sizes.h"

#include <algorithm>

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

bool is_affordable(const ModelOp& model, const SymbolValues& sizes) {
  return std::ranges::all_of(model.values(), [&](const TensorSpec& value) {
    return value.constant || tensor_bytes({.inputs = {value}}, sizes) <= kMostUnaskedTensorBytes;
  });
}

}  // namespace

std::vector<SymbolValues> plan_model_sizes(const ModelOp& model, const Dims& dims) {
  const Signature& signature = model.signature();
  std::vector<SymbolValues> points;
  if (!dims.empty()) {
    for (const SizeBucket& bucket : plan_buckets(signature, completed(signature, dims, kMiddlePoint)))
      points.push_back(bucket.sizes);
    return points;
  }
  const bool batch_alone = std::ranges::all_of(
      signature.symbols, [&](const Symbol& symbol) { return is_batch(signature, symbol); });
  for (const UsualPoint& usual : batch_alone ? kPointsOfBatchAlone : kUsualPoints) {
    const SymbolValues point = choose_sizes(signature, completed(signature, {}, usual));
    if (points.empty() || (point != points.back() && is_affordable(model, point))) points.push_back(point);
  }
  return points;
}

SymbolValues choose_model_sizes(const ModelOp& model, const Dims& dims) {
  return choose_sizes(model.signature(), completed(model.signature(), dims, kMiddlePoint));
}

}  // namespace autotune::driver
