#include "driver/jobs/whole_model_case.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "codegen/graph/elements.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

double root_mean_square(const Tensor& tensor) {
  double squares = 0;
  for (std::int64_t i = 0; i < tensor.count(); ++i) {
    const double value = codegen::real_at(tensor, i);
    if (std::isfinite(value)) squares += value * value;
  }
  return std::sqrt(squares / static_cast<double>(std::max<std::int64_t>(tensor.count(), 1)));
}

Tolerances tolerances_for(DType dtype, const Tensor& expected, Tolerances given) {
  constexpr double kOfFloats[] = {1e-9, 1e-4, 1e-2, 5e-2};  // in the order of DType
  const double usual = is_float(dtype) ? kOfFloats[static_cast<int>(dtype)] : 0;
  given.relative.try_emplace(dtype, usual);
  given.absolute.try_emplace(dtype, std::min(usual, given.relative[dtype]) * root_mean_square(expected));
  return given;
}

}  // namespace

Case whole_model_case(const Op& model, const SymbolValues& sizes, std::vector<Tensor> inputs,
                      const CheckOptions& options) {
  const std::vector<TensorSpec>& specs = model.signature().outputs;
  const auto given = [&](const TensorSpec& spec) {
    return expected_output(model.signature(), spec, options.expected);
  };
  if (!options.expected.empty() && std::ranges::none_of(specs, given))
    bad_input("--expect names none of the outputs of {}", model.info().identifier);
  std::vector<codegen::Expected> reference;
  if (!std::ranges::all_of(specs, given))
    reference = codegen::interpret(*model.graph(), sizes, inputs, {.keep_values = true});
  Case whole{std::move(inputs)};
  for (const TensorSpec& spec : specs) {
    const Tensor& value = given(spec) != nullptr ? *given(spec) : reference[whole.expected.size()].value;
    const Tensor blank{spec.dtype, evaluate(spec.shape, sizes),
                       std::vector<std::byte>(spec.dense_bytes().evaluate(sizes))};
    if (value.shape != blank.shape) {
      bad_input("the expected {} has shape [{}], but the model gives [{}]", quote_name(spec.name),
                fmt::join(value.shape, ", "), fmt::join(blank.shape, ", "));
    }
    whole.expected.push_back(
        bounds_around(value, {blank, blank}, tolerances_for(spec.dtype, value, options.tolerances)));
  }
  return whole;
}

}  // namespace autotune::driver
