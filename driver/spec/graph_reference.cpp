#include "driver/spec/graph_reference.h"

#include <algorithm>

#include "codegen/graph/read_json.h"
#include "driver/onnx/read_onnx.h"
#include "driver/spec/spec_data.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

// A buffer, or null, for each tensor that `is_open`.
template <typename IsOpen>
std::vector<const Buffer*> match(std::span<const TensorSpec> tensors, std::vector<const Buffer*> left,
                                 IsOpen is_open) {
  std::vector<const Buffer*> matched(tensors.size());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const auto named = std::ranges::find_if(
        left, [&](const Buffer* buffer) { return buffer->spec.name == tensors[i].name; });
    if (named == left.end()) continue;
    matched[i] = *named;
    left.erase(named);
  }
  for (std::size_t i = 0; i < tensors.size() && !left.empty(); ++i) {
    if (matched[i] != nullptr || !is_open(tensors[i])) continue;
    matched[i] = left.front();
    left.erase(left.begin());
  }
  return matched;
}

void require_alike(const TensorSpec& tensor, const Buffer& buffer, const SymbolValues& sizes) {
  const std::int64_t count = element_count(tensor.shape).evaluate(sizes);
  if (tensor.dtype == buffer.dtype && count == buffer.count()) return;
  bad_input("the reference graph's {} has {} elements of {}, and the kernel's {} has {} of {}",
            quote_name(tensor.name), count, dtype_name(tensor.dtype), quote_name(buffer.spec.name),
            buffer.count(), dtype_name(buffer.dtype));
}

}  // namespace

GraphReference::GraphReference(const BoundKernel& kernel) : kernel_(kernel) {
  const std::string& path = kernel.spec.reference_graph;
  const std::string& text = kernel.files.texts.at(path);
  graph_ = make_graph_op(looks_like_onnx(text) ? read_onnx(text, path, std::nullopt, {}, {})
                                               : codegen::read_graph_json(text, path));
  const Signature& signature = graph_->signature();
  std::vector<const Buffer*> inputs, outputs;
  for (const Buffer& buffer : kernel.buffers) {
    if (buffer.is_input()) inputs.push_back(&buffer);
    if (buffer.is_output() && !buffer.spec.is_reported) outputs.push_back(&buffer);
  }
  const auto passed =
      std::span(signature.inputs).first(signature.inputs.size() - graph_->info().values.size());
  const auto is_number = [&](const TensorSpec& input) {
    return kernel.scope.contains(input.name) && element_count(input.shape) == 1;
  };
  inputs_ = match(passed, inputs, [&](const TensorSpec& input) { return !is_number(input); });
  std::vector<TensorSpec> results = signature.outputs;
  for (TensorSpec& result : results) {
    if (result.into && inputs_[*result.into] != nullptr) result.name = inputs_[*result.into]->spec.name;
  }
  outputs_ = match(results, outputs, [](const TensorSpec&) { return true; });
  solve_symbols(inputs_);

  for (std::size_t i = 0; i < passed.size(); ++i) {
    if (inputs_[i] == nullptr && !is_number(passed[i]))
      bad_input("the reference graph's input {} is not among the kernel's", quote_name(passed[i].name));
    if (inputs_[i] != nullptr) require_alike(passed[i], *inputs_[i], sizes_);
  }
  for (const Buffer* output : outputs) {
    const auto found = std::ranges::find(outputs_, output);
    if (found == outputs_.end())
      bad_input("the reference graph has no output for {}; if the kernel only reads that, mark it read_only",
                quote_name(output->spec.name));
    require_alike(signature.outputs[found - outputs_.begin()], *output, sizes_);
  }
}

void GraphReference::solve_symbols(const std::vector<const Buffer*>& buffers) {
  const Signature& signature = graph_->signature();
  for (const Symbol& symbol : signature.symbols) {
    if (kernel_.scope.contains(symbol.name))
      sizes_[symbol.name] = python::as_whole(kernel_.scope.at(symbol.name));
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      const Shape& shape = signature.inputs[i].shape;
      for (std::size_t dim = 0;
           buffers[i] != nullptr && shape.size() == buffers[i]->shape.size() && dim < shape.size(); ++dim) {
        if (shape[dim] == Size::of(symbol)) sizes_.try_emplace(symbol.name, buffers[i]->shape[dim]);
      }
    }
    if (!sizes_.contains(symbol.name))
      bad_input("nothing in the spec settles the reference graph's symbol {}", symbol.name);
    if (const std::int64_t size = sizes_[symbol.name]; size < symbol.min || size > symbol.max)
      bad_input("the reference graph's {} is from {} to {}, and the spec makes it {}", symbol.name,
                symbol.min, symbol.max, size);
  }
}

std::vector<Tensor> GraphReference::samples(std::uint64_t seed, codegen::SampleKind kind) const {
  std::vector<Tensor> drawn = codegen::sample_inputs(*graph_->graph(), sizes_, seed, kind);
  std::vector<Tensor> samples(kernel_.signature.inputs.size());
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i] != nullptr)
      samples[inputs_[i]->slot] = {inputs_[i]->dtype, inputs_[i]->shape, std::move(drawn[i].bytes)};
  }
  return samples;
}

std::vector<codegen::Expected> GraphReference::expected(std::span<const Tensor> inputs) const {
  const Signature& signature = graph_->signature();
  std::vector<Tensor> given;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const TensorSpec& spec = signature.inputs[i];
    given.push_back(inputs_[i] != nullptr ? inputs[inputs_[i]->slot]
                                          : fill_tensor(kernel_, {{spec.name}, spec.dtype},
                                                        {.formula = Expression(spec.name)}, 0));
    given.back().shape = evaluate(spec.shape, sizes_);
  }
  for (const auto& value : graph_->info().values) given.push_back(*value);
  std::vector<codegen::Expected> answers =
      codegen::interpret(*graph_->graph(), sizes_, given, {.keep_values = true});

  std::vector<codegen::Expected> expected;
  for (const Buffer& buffer : kernel_.buffers) {
    if (buffer.spec.is_reported) expected.emplace_back();
    if (!buffer.is_output() || buffer.spec.is_reported) continue;
    codegen::Expected& one =
        expected.emplace_back(std::move(answers[std::ranges::find(outputs_, &buffer) - outputs_.begin()]));
    one.low.shape = one.high.shape = one.value.shape = buffer.shape;
  }
  return expected;
}

}  // namespace autotune::driver
