#include "runtime/session/variant.h"

#include <algorithm>

#include "runtime/session/caches.h"
#include "runtime/store/manifest_json.h"

namespace autotune {
namespace {

std::vector<Parameter> passed_parameters(const Signature& signature, bool are_outputs) {
  std::vector<Parameter> parameters;
  for (const TensorSpec& spec : are_outputs ? signature.outputs : signature.inputs) {
    if (!spec.constant) parameters.emplace_back(spec, signature.symbols, are_outputs);
  }
  return parameters;
}

Declaration declaration_of(const TensorSpec& spec) {
  Declaration declared{.name = spec.name, .has_rank = true};
  for (const Size& size : spec.shape)
    declared.shape.push_back({size.constant().value_or(-1), size.constant() ? "" : size.str()});
  return declared;
}

std::vector<DLTensor> as_dense_tensors(const std::vector<Array>& arrays) {
  std::vector<DLTensor> tensors(arrays.size());
  std::ranges::transform(arrays, tensors.begin(), [](const Array& array) { return array.tensor(false); });
  return tensors;
}

}  // namespace

Variant::Variant(OpStep record)
    : record_(std::move(record)),
      signature_(read_signature(record_.signature)),
      inputs_(passed_parameters(signature_, false)),
      outputs_(passed_parameters(signature_, true)),
      solver_(signature_.symbols, inputs_) {
  for (const Parameter& input : inputs_) {
    Source& source = sources_.emplace_back();
    source.is_read = std::ranges::count(record_.unread, input.spec().name) == 0;
    for (const Decision& decision : record_.decisions) {
      for (const std::int64_t element : decision.open) {
        if (decision.carrier(element) == input.spec().name) source = {&decision, element};
      }
    }
  }
  std::ranges::transform(signature_.outputs, std::back_inserter(declared_), declaration_of);
}

bool Variant::is_decided_alike(const Values& values) const {
  return std::ranges::all_of(record_.decisions, [&](const Decision& decision) {
    const auto found = values.find(decision.name);
    if (found == values.end() || found->second.count() > kMostDecidingElements) return false;
    const Array& value = found->second;
    return decision.pattern == decision.pattern_of(dtype_name(value.dtype), value.shape, value.dense_bytes());
  });
}

std::optional<Variant::Call> Variant::bind(const Values& values, const Array& random_state) const {
  if (!is_decided_alike(values)) return std::nullopt;
  Call call{.symbols = std::vector<std::int64_t>(signature_.symbols.size())};
  call.inputs.reserve(inputs_.size());
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (const Decision* decision = sources_[i].decision) {
      call.inputs.push_back(
          {DType::I64, {values.at(decision->name).integer_at(sources_[i].element), 0}, {0, 1}});
    } else if (const auto found = values.find(inputs_[i].spec().name); found != values.end()) {
      call.inputs.push_back(found->second);
    } else {
      call.inputs.push_back(random_state);
      call.is_random = true;
    }
    if (call.inputs[i].dtype != inputs_[i].spec().dtype) return std::nullopt;
  }
  const std::vector<DLTensor> tensors = as_dense_tensors(call.inputs);
  std::vector<const DLTensor*> addresses(tensors.size());
  std::vector<std::int64_t> limits = call.symbols;
  try {
    for (std::size_t i = 0; i < tensors.size(); ++i) inputs_[i].check_type(*(addresses[i] = &tensors[i]));
    solver_.narrow(addresses.data(), nullptr, call.symbols.data(), limits.data());
    solver_.require_solved(call.symbols.data(), limits.data());
    for (std::size_t i = 0; i < tensors.size(); ++i) inputs_[i].check_layout(tensors[i], call.symbols.data());
  } catch (const Error&) {
    return std::nullopt;
  }
  return call;
}

// Caches that share a symbol must have the same room, so either all of them grow in place or none does.
std::vector<std::int64_t> Variant::grow_caches(const Kernel& kernel, const std::vector<Array>& inputs,
                                               std::vector<Array>& outputs, ArrayPool& pool) {
  const Plan& plan = kernel.build().plan;
  const std::size_t first_output = kernel.signature().inputs.size(),
                    first_spare = kernel.signature().symbols.size();
  std::vector<std::int64_t> spares;
  for (std::size_t symbol = first_spare; symbol < plan.symbols.size(); ++symbol) {
    std::optional<std::int64_t> spare;
    const auto grow_all = [&](const auto& grow) {
      spare.reset();
      return std::ranges::all_of(plan.caches, [&](const PlanCache& cache) {
        if (std::cmp_not_equal(cache.spare, symbol)) return true;
        Array& output = outputs[cache.output - first_output];
        std::optional<Cache> grown = grow(inputs[cache.input], cache.axis, output.shape[cache.axis]);
        if (!grown || grown->spare != spare.value_or(grown->spare) || grown->spare > plan.symbols[symbol].max)
          return false;
        output = std::move(grown->array);
        spare = grown->spare;
        return true;
      });
    };
    const auto copy = [&](const Array& past, int axis, std::int64_t length) {
      return std::optional(grow_by_copy(past, axis, length, plan.symbols[symbol].max, pool));
    };
    if (!grow_all(grow_in_place) && !grow_all(copy))
      internal_error("caches of one length differ in their room");
    spares.push_back(spare.value_or(0));
  }
  return spares;
}

void Variant::run(const Kernel& kernel, Call call, ArrayPool& pool, Values& values) const {
  std::vector<Array> outputs(outputs_.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    for (const Parameter::Dimension& dim : outputs_[i].dimensions())
      outputs[i].shape.push_back(dim.size(call.symbols.data()));
  }
  const std::vector<std::int64_t> spares = grow_caches(kernel, call.inputs, outputs, pool);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].owner) outputs[i] = pool.take(outputs_[i].spec().dtype, std::move(outputs[i].shape));
    outputs[i].declared = &declared_[i];
  }
  const std::vector<PlanCache>& caches = kernel.build().plan.caches;
  for (int i = 0; i < std::ssize(inputs_); ++i) {
    if (sources_[i].is_read && !call.inputs[i].is_dense() &&
        std::ranges::count(caches, i, &PlanCache::input) == 0)
      call.inputs[i] = pool.copy_of(call.inputs[i]);
  }
  kernel.run_into_new_outputs(as_dense_tensors(call.inputs), as_dense_tensors(outputs),
                              spares.empty() ? nullptr : spares.data());
  for (std::size_t i = 0; i < outputs.size(); ++i)
    values.insert_or_assign(signature_.outputs[i].name, std::move(outputs[i]));
}

}  // namespace autotune
