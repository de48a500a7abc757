#include "driver/run.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen/graph/names.h"
#include "driver/measure/op_problem.h"
#include "runtime/base/error.h"

namespace autotune::driver {
namespace {

struct SizeEquation {
  Size size;
  std::int64_t value;
};

// Narrows each symbol's range by the equations in which it is the only unknown, until none narrows further.
// Such a size grows or shrinks with its symbol in all but contrived cases, which the caller's check catches.
void solve_symbols(const Signature& signature, const std::vector<SizeEquation>& equations,
                   SymbolValues& sizes) {
  for (bool progress = true; progress;) {
    progress = false;
    for (const Symbol& symbol : signature.symbols) {
      if (sizes.contains(symbol.name)) continue;
      std::int64_t low = symbol.min;
      std::int64_t high = symbol.max;
      for (const SizeEquation& equation : equations) {
        const Size rest = equation.size.substitute(sizes);
        if (rest.constant() || !rest.substitute({{symbol.name, symbol.max}}).constant()) continue;
        const auto at = [&](std::int64_t value) { return rest.evaluate({{symbol.name, value}}); };
        const std::int64_t sign = at(symbol.max) >= at(symbol.min) ? 1 : -1;
        const auto first_reaching = [&](std::int64_t wanted) {
          std::int64_t from = low;
          for (std::int64_t to = high; from < to;) {
            const std::int64_t middle = from + (to - from) / 2;
            sign* at(middle) >= wanted ? to = middle : from = middle + 1;
          }
          return from;
        };
        low = first_reaching(sign * equation.value);
        const std::int64_t past = first_reaching(sign * equation.value + 1);
        high = std::max(low, at(past) == equation.value ? past : past - 1);
      }
      if (low == high) progress = sizes.emplace(symbol.name, low).second;
    }
  }
}

std::string ranges_text(const Signature& signature, const SymbolValues& sizes) {
  std::string text;
  for (const Symbol& symbol : signature.symbols) {
    text += fmt::format("; {} is from {} to {}, and taken as {}", symbol.name, symbol.min, symbol.max,
                        sizes.at(symbol.name));
  }
  return text;
}

}  // namespace

BoundInputs bind_inputs(const Op& op, GivenInputs given, const Dims& dims) {
  const Signature& signature = op.signature();
  const std::span<const TensorSpec> passed(signature.inputs.data(),
                                           signature.inputs.size() - op.info().values.size());
  if (auto nameless = given.extract("")) {
    if (passed.size() == 1) nameless.key() = passed.front().name;
    given.insert(std::move(nameless));
  }
  std::vector<std::string> given_names;
  for (const auto& [name, tensor] : given)
    given_names.push_back(name.empty() ? "a tensor with no name" : codegen::quote_name(name));

  BoundInputs bound;
  std::vector<SizeEquation> equations;
  const auto refuse_shape = [](const TensorSpec& spec, const Tensor& tensor, const std::string& detail) {
    bad_input("input {} has shape [{}], but the op takes {}{}", codegen::quote_name(spec.name),
              fmt::join(tensor.shape, ", "), shape_text(spec.shape), detail);
  };
  for (const TensorSpec& spec : passed) {
    const auto found = given.find(spec.name);
    if (found == given.end()) {
      bad_input("input {} is missing; {}", codegen::quote_name(spec.name),
                given.empty() ? "none was given" : fmt::format("given: {}", fmt::join(given_names, ", ")));
    }
    const Tensor& tensor = bound.tensors.emplace_back(std::move(found->second));
    if (tensor.dtype != spec.dtype) {
      bad_input("input {} is {}, but the op takes {}", codegen::quote_name(spec.name),
                dtype_name(tensor.dtype), dtype_name(spec.dtype));
    }
    if (tensor.shape.size() != spec.shape.size()) refuse_shape(spec, tensor, "");
    for (std::size_t dim = 0; dim < spec.shape.size(); ++dim)
      equations.push_back({spec.shape[dim], tensor.shape[dim]});
  }

  const SymbolValues asked = choose_sizes(signature, dims);
  for (const auto& [name, values] : dims) bound.sizes[name] = asked.at(name);
  solve_symbols(signature, equations, bound.sizes);
  for (const Symbol& symbol : signature.symbols) {
    if (!bound.sizes.contains(symbol.name)) {
      bad_input("the inputs' shapes do not settle {0}: give it with --dim {0}=N", symbol.name);
    }
  }
  for (std::size_t i = 0; i < passed.size(); ++i) {
    if (evaluate(passed[i].shape, bound.sizes) != bound.tensors[i].shape) {
      refuse_shape(passed[i], bound.tensors[i], ranges_text(signature, bound.sizes));
    }
  }
  for (const auto& value : op.info().values) bound.tensors.push_back(*value);
  return bound;
}

RunResult run(const Op& op, const Settings& settings, GivenInputs inputs, const ConfigChoice& choice,
              const Dims& dims) {
  Builder builder(op, settings);
  require_runnable(builder.target());
  BoundInputs bound = bind_inputs(op, std::move(inputs), dims);
  ChosenKernel chosen = choose_kernel(builder, bound.sizes, choice);
  build_chosen(builder, {&chosen, 1}, shipped_tiling_mode(builder));

  Execution execution = Testbed(builder, bound.sizes, std::move(bound.tensors)).execute(chosen.kernel);
  if (!execution.verdict.ok())
    fail(ErrorKind::WorkFailed, "{} failed: {}", op.info().identifier, execution.verdict.message);
  RunResult result{{}, bound.sizes, chosen.kernel.config, chosen.origin};
  for (std::size_t i = 0; i < execution.outputs.size(); ++i) {
    result.outputs.push_back({op.signature().outputs[i].name, std::move(execution.outputs[i])});
  }
  return result;
}

}  // namespace autotune::driver
