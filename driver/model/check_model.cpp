#include "driver/model/check_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "codegen/graph/elements.h"
#include "codegen/graph/names.h"
#include "codegen/reference/compare.h"
#include "driver/model/loaded_model.h"
#include "driver/model/model_sizes.h"
#include "runtime/base/error.h"

namespace autotune::driver {
namespace {

void check_pieces(const ModelOp& model, const std::vector<SymbolValues>& points, const Settings& settings,
                  CheckOptions options, const std::function<void(const CheckResult&)>& report) {
  options.inputs.clear();
  options.expected.clear();
  options.save_path.clear();
  std::vector<Dims> dims(model.pieces().size());
  for (const SymbolValues& point : points) {
    for (const PieceUse& use : model.uses_at(point)) {
      for (const auto& [name, size] : use.sizes) dims[use.piece][name].push_back(size);
    }
  }
  for (std::size_t i = 0; i < dims.size(); ++i) {
    options.dims = dims[i];
    check(*model.pieces()[i], settings, options, [&](CheckResult result) {
      result.piece = model.pieces()[i]->info().identifier;
      report(result);
    });
  }
}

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

// The caller's, or else the reference's.
std::vector<Tensor> expected_values(const ModelOp& model, const BoundInputs& inputs,
                                    const GivenInputs& given) {
  const std::vector<TensorSpec>& specs = model.signature().outputs;
  if (!given.empty() && std::ranges::none_of(specs, [&](const TensorSpec& spec) {
        return expected_output(model.signature(), spec, given) != nullptr;
      })) {
    bad_input("--expect names none of the outputs of {}", model.info().identifier);
  }
  std::vector<codegen::Expected> reference;
  std::vector<Tensor> values;
  for (const TensorSpec& spec : specs) {
    const Tensor* tensor = expected_output(model.signature(), spec, given);
    if (!tensor && reference.empty())
      reference = codegen::interpret(*model.graph(), inputs.sizes, inputs.tensors, {.keep_values = true});
    const Tensor& value = values.emplace_back(tensor ? *tensor : reference[values.size()].value);
    if (const auto shape = evaluate(spec.shape, inputs.sizes); value.shape != shape) {
      bad_input("the expected {} has shape [{}], but the model gives [{}]", codegen::quote_name(spec.name),
                fmt::join(value.shape, ", "), fmt::join(shape, ", "));
    }
  }
  return values;
}

CheckedConfig check_run(const ModelOp& model, LoadedModel& loaded, const std::vector<Tensor>& values,
                        const CheckOptions& options) {
  CheckedConfig checked{loaded.origin()};
  loaded.run();
  const std::vector<Tensor> outputs = loaded.outputs();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& actual = outputs[i];
    const std::string& name = model.signature().outputs[i].name;
    const codegen::Expected bounds = bounds_around(
        values[i], {actual, actual}, tolerances_for(actual.dtype, values[i], options.tolerances));
    const Shape shape(actual.shape.begin(), actual.shape.end());
    const codegen::Comparison found = codegen::compare(codegen::accepted(bounds), actual.bytes.data(),
                                                       evaluate(row_major_strides(shape), {}));
    if (found.mismatches > 0 && checked.verdict.ok()) {
      checked.verdict = {tuner::Status::Wrong,
                         fmt::format("output {}: {} of {} elements are wrong: {}", codegen::quote_name(name),
                                     found.mismatches, actual.count(), found.first)};
    }
    if (options.listed_mismatches)
      checked.differences.push_back(find_differences(name, actual, bounds, *options.listed_mismatches));
  }
  return checked;
}

CheckResult check_whole(const ModelOp& model, const BoundInputs& inputs, const Settings& settings,
                        const CheckOptions& options) {
  const std::vector<Tensor> values = expected_values(model, inputs, options.expected);
  CheckResult result{.sizes = inputs.sizes};
  std::vector<codegen::Expected> saved;
  for (const Tensor& value : values) {
    result.elements += value.count();
    if (!options.save_path.empty()) saved.push_back({.value = value});
  }
  if (!options.save_path.empty()) save_case(model, options.save_path, inputs.tensors, saved);
  for (const ConfigChoice& choice :
       options.configs.empty() ? std::vector<ConfigChoice>(1) : options.configs) {
    LoadedModel loaded(model, settings, choice, inputs);
    result.target = loaded.target().name;
    result.threads = loaded.threads();
    result.configs.push_back(check_run(model, loaded, values, options));
  }
  return result;
}

}  // namespace

void check_model(const ModelOp& model, const Settings& settings, const CheckOptions& options,
                 const std::function<void(const CheckResult&)>& report) {
  if (options.inputs.empty() && options.expected.empty() && options.save_path.empty())
    return check_pieces(model, plan_model_sizes(model, options.dims), settings, options, report);

  model.require_whole();
  BoundInputs inputs;
  if (options.inputs.empty()) {
    inputs.sizes = choose_model_sizes(model, options.dims);
    inputs.tensors = model.sample_inputs(inputs.sizes, options.seed);
  } else {
    inputs = bind_inputs(model, options.inputs, options.dims);
  }
  const CheckResult whole = check_whole(model, inputs, settings, options);
  // Tolerances that suit the model's outputs say nothing of a piece's.
  CheckOptions for_pieces = options;
  for_pieces.tolerances = {};
  check_pieces(model, {inputs.sizes}, settings, for_pieces, report);
  report(whole);
}

}  // namespace autotune::driver
