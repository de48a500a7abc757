#include "driver/onnx/translator.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "codegen/graph/json_fields.h"
#include "codegen/graph/limits.h"
#include "codegen/graph/quantisation.h"
#include "codegen/graph/size_facts.h"
#include "driver/onnx/narrow_weights.h"
#include "driver/onnx/needed_nodes.h"
#include "driver/onnx/ops.h"
#include "driver/onnx/scopes.h"
#include "driver/onnx/tested_values.h"
#include "runtime/text/words.h"

namespace autotune::driver::onnx {
namespace {

const OpEntry* find_op_entry(const Node& node) {
  const std::string name = full_op_name(node);
  for (const auto family :
       {pointwise_ops(), reduction_ops(), layout_ops(), indexing_ops(), product_ops(), normalisation_ops(),
        window_ops(), sampling_ops(), line_ops(), recurrent_ops(), signal_ops(), quantised_ops(),
        attention_ops(), fused_ops(), control_ops(), selection_ops(), random_ops()}) {
    if (const auto found = std::ranges::find(family, name, &OpEntry::name); found != family.end())
      return &*found;
  }
  return nullptr;
}

std::vector<std::int64_t> fixed_integers(const Shape& sizes) {
  std::vector<std::int64_t> integers;
  for (const Size& size : sizes) {
    if (!size.constant()) bad_input("{} must not depend on a symbol", shape_text(sizes));
    integers.push_back(*size.constant());
  }
  return integers;
}

Shape integers_of(const codegen::KnownValues::Elements& elements) {
  Shape sizes;
  for (const codegen::KnownElement& element : elements) sizes.push_back(element.integer);
  return sizes;
}

}  // namespace

bool is_supported(const Node& node) { return find_op_entry(node) != nullptr; }

std::string full_op_name(const Node& node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

const std::string& node_name(const Node& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
}

Translator::Translator(const Model& model, codegen::GraphBuilder& builder,
                       codegen::KnownValues::InputContents contents)
    : model_(model),
      builder_(builder),
      known_(builder),
      contents_(std::move(contents)),
      scopes_{{&model, nullptr, tested_values(model)}} {}

void Translator::define(const std::string& name, const Value& value) {
  if (!scopes_.back().values.try_emplace(name, value.named(name)).second)
    bad_input("two values are named {}", quote_name(name));
}

std::pair<Translator::Scope*, const std::string*> Translator::locate(const std::string& name) {
  const std::string* current = &name;
  auto scope = scopes_.rbegin();
  for (; scope->owner && !scope->values.contains(*current) && !scope->graph->initializers.contains(*current);
       ++scope) {
    const auto captured = scope->owner->captures.find(*current);
    if (captured == scope->owner->captures.end()) break;
    current = &captured->second;
  }
  return {&*scope, current};
}

const Value& Translator::value(const std::string& name) {
  Scope& scope = *locate(name).first;
  const std::string& own = *locate(name).second;
  if (!scope.values.contains(own)) {
    const auto initializer = scope.graph->initializers.find(own);
    if (initializer == scope.graph->initializers.end())
      bad_input("nothing defines the value {}", quote_name(name));
    codegen::with_context(
        [&] { return "initializer " + quote_name(name); },
        [&] { scope.values.emplace(own, embed(own, initializer->second, scope).named(own)); });
  }
  return scope.values.at(own);
}

std::vector<Value> Translator::run_graph(const Model& graph, const Node& owner,
                                         std::span<const Value> arguments) {
  if (arguments.size() != graph.inputs.size())
    bad_input("its graph takes {} inputs, not {}", graph.inputs.size(), arguments.size());
  scopes_.push_back({&graph, &owner, tested_values(graph)});
  const std::unique_ptr<std::deque<Scope>, void (*)(std::deque<Scope>*)> leave(
      &scopes_, [](std::deque<Scope>* scopes) { scopes->pop_back(); });
  nodes_in_graphs_ += graph.nodes.size() + 1;
  if (nodes_in_graphs_ > codegen::kMaxNodes)
    bad_input("with its loops written out, there are more nodes than the limit of {}", codegen::kMaxNodes);
  for (std::size_t i = 0; i < arguments.size(); ++i) define(graph.inputs[i].name, arguments[i]);
  for (const Node* node : needed_nodes(graph)) {
    codegen::with_context(
        [&] { return fmt::format("node {} ({})", quote_name(node_name(*node)), node->op_type); },
        [&] { translate(*node); });
  }
  std::vector<Value> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ValueInfo& output : graph.outputs) outputs.push_back(value(output.name));
  return outputs;
}

// Graphs within the model may reuse a name, and a loop meets its constants again.
Value Translator::embed(const std::string& name, const StoredTensor& stored, Scope& scope) {
  // A file's op id hashes its weights as they are, so only a session narrows them.
  if (auto narrow = may_want_ ? as_exact_bf16(*stored.get()) : nullptr) {
    stored.tensor = std::move(narrow);
    stored.is_narrowed = true;
  }
  if (!embedded_.contains(stored.get())) {
    const std::string unique = scope.owner ? fmt::format("{}#{}", name, embedded_.size()) : name;
    embedded_.emplace(stored.get(), builder_.embed(unique, stored.get()));
  }
  Value whole = embedded_.at(stored.get());
  if (stored.is_narrowed) return builder_.promote(whole, DType::F32);
  if (!stored.codes) return whole;
  scope.code_bits[name] = stored.codes->bits;
  const Shape shape(stored.codes->shape.begin(), stored.codes->shape.end());
  const Value codes = unpack(builder_, whole, stored.codes->bits, stored.codes->is_signed);
  return builder_.reshape(builder_.slice(codes, 0, 0, element_count(shape)), shape);
}

void Translator::translate(const Node& node) {
  const OpEntry* entry = find_op_entry(node);
  if (!entry) bad_input("the ONNX op {} is not supported", quote_name(node.op_type));
  if (node.outputs.empty()) return;
  if (!std::ranges::all_of(node.inputs | std::views::drop(entry->most_inputs), &std::string::empty))
    bad_input("it takes at most {} inputs, not {}", entry->most_inputs, node.inputs.size());
  builder_.set_label(node.outputs[0]);
  Call call(*this, node);
  const std::vector<Value> results = entry->translate(call).values;
  call.refuse_unread();
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    if (i >= results.size()) bad_input("its output {} is not supported", quote_name(node.outputs[i]));
    define(node.outputs[i], results[i]);
    if (const int bits = call.result_bits(results[i])) scopes_.back().code_bits[node.outputs[i]] = bits;
  }
}

Call::Call(Translator& translator, const Node& node)
    : b(translator.builder_), opset(translator.model_.opset), translator_(translator), node_(node) {
  ignore({"consumed_inputs"});
}

const Value& Call::operator[](std::size_t i) {
  if (!has_input(i)) bad_input("input {} is missing", i + 1);
  return translator_.value(node_.inputs[i]);
}

std::vector<Value> Call::inputs() {
  std::vector<Value> all{(*this)[0]};
  for (std::size_t i = 1; i < input_count(); ++i) all.push_back((*this)[i]);
  return all;
}

codegen::KnownValues::Elements Call::known(const Value& value) {
  std::string lacking;
  auto elements = translator_.known_.find(value, [&](const std::string& name) {
    const Tensor* tensor = translator_.contents_ && !is_staged() ? translator_.contents_(name) : nullptr;
    if (!tensor && !is_staged()) lacking = name;
    return tensor;
  });
  if (elements) return std::move(*elements);
  if (lacking.empty()) bad_input("the values of {} must be known before the op runs", value.describe());
  bad_input(
      "the values of the input {} must be known before the op runs: give it with --input, or make it an "
      "initializer",
      quote_name(lacking));
}

bool Call::may_wait_for(std::size_t i) {
  return is_staged() && !translator_.known_.find((*this)[i]) &&
         (translator_.scopes_.size() > 1 || translator_.may_want_(node_.inputs[i]));
}

codegen::KnownValues::Elements Call::known(std::size_t i, Wanted::Use use) {
  if (may_wait_for(i)) throw Wanted{node_.inputs[i], use};
  return known((*this)[i]);
}

Size Call::from_data(std::string_view what, std::initializer_list<std::size_t> inputs, const Value& value,
                     Wanted::Use use) {
  if (const auto elements = translator_.known_.find(value)) return elements->front().integer;
  if (translator_.scopes_.size() > 1) throw Wanted{};
  std::vector<std::string> sources;
  for (const std::size_t i : inputs) sources.push_back(node_.inputs.at(i));
  const std::string name = fmt::format("{}{} of {}", kOwnValueMark, what, fmt::join(sources, ", "));
  if (!translator_.is_defined(name)) throw Wanted{name, use, value, std::move(sources)};
  if (!translator_.is_known(name)) throw Wanted{name, use};
  return known(translator_.value(name)).at(0).integer;
}

std::optional<bool> Call::flag_from_data(std::string_view what, std::initializer_list<std::size_t> inputs,
                                         const Value& flag) {
  if (is_staged()) return from_data(what, inputs, flag, Wanted::Use::Numbers) != 0;
  note_makeshift();
  return std::nullopt;
}

Size Call::count_from_data(std::string_view what, std::initializer_list<std::size_t> inputs,
                           const Value& count) {
  if (is_staged()) return from_data(what, inputs, count, Wanted::Use::Count);
  const auto fixed = fixed_sizes(count);
  if (!fixed) bad_input("the size of its result depends on data, so only an InferenceSession can run it");
  return fixed->at(0);
}

std::pair<Value, int> Call::random_state() {
  std::optional<Value>& state = translator_.random_state_;
  if (!state) state = b.input(std::string(kRandomStateName), DType::I64, {2});
  return {*state, translator_.random_nodes_++};
}

Shape Call::known_sizes(std::size_t i, Wanted::Use use) {
  if (is_float((*this)[i].dtype())) bad_input("{} must hold integers", (*this)[i].describe());
  return integers_of(known(i, use));
}

Shape Call::known_sizes(std::size_t i) { return known_sizes(i, Wanted::Use::Sizes); }

std::vector<std::int64_t> Call::known_integers(std::size_t i) {
  return fixed_integers(known_sizes(i, Wanted::Use::Numbers));
}

std::vector<double> Call::known_reals(std::size_t i) {
  if (!is_float((*this)[i].dtype())) bad_input("{} must hold floats", (*this)[i].describe());
  std::vector<double> reals;
  for (const codegen::KnownElement& element : known(i, Wanted::Use::Numbers)) reals.push_back(element.real);
  return reals;
}

codegen::KnownElement Call::known_number(std::size_t i) {
  const auto elements = known(i, Wanted::Use::Sizes);
  if (elements.size() != 1) bad_input("{} must hold one number", (*this)[i].describe());
  return elements[0];
}

bool Call::known_flag(const Value& value) {
  if (value.dtype() != DType::Bool || element_count(value.shape()) != 1)
    bad_input("{} must hold one bool", value.describe());
  return fixed_integers(integers_of(known(value)))[0] != 0;
}

bool Call::is_models_input(std::size_t i) const {
  const auto [scope, name] = translator_.locate(node_.inputs.at(i));
  return !scope->owner && std::ranges::count(scope->graph->inputs, *name, &ValueInfo::name) > 0;
}

std::vector<Value> Call::run_graph(std::string_view attribute, std::span<const Value> arguments) {
  if (!at(attribute).graph) bad_input("the attribute '{}' must be a graph", attribute);
  return translator_.run_graph(*at(attribute).graph, node_, arguments);
}

std::optional<Shape> Call::fixed_sizes(const Value& value) {
  const auto elements = is_float(value.dtype()) ? std::nullopt : translator_.known_.find(value);
  return elements ? std::optional(integers_of(*elements)) : std::nullopt;
}

const Attribute* Call::find(std::string_view attribute) {
  const auto found = node_.attributes.find(attribute);
  if (found != node_.attributes.end() && !found->second.reference.empty())
    bad_input("within a branch or a loop, the attribute '{}' cannot come from a function's call", attribute);
  return found == node_.attributes.end() ? nullptr : *read_.insert(&found->second).first;
}

const Attribute& Call::at(std::string_view attribute) {
  if (!has(attribute)) bad_input("the attribute '{}' is missing", attribute);
  return *find(attribute);
}

std::int64_t Call::integer(std::string_view attribute) {
  if (at(attribute).integers.size() != 1) bad_input("the attribute '{}' must be one integer", attribute);
  return at(attribute).integers[0];
}

double Call::real(std::string_view attribute, double fallback) {
  if (!has(attribute)) return fallback;
  const Attribute& found = at(attribute);
  if (found.reals.size() + found.integers.size() != 1)
    bad_input("the attribute '{}' must be one number", attribute);
  return found.reals.empty() ? static_cast<double>(found.integers[0]) : found.reals[0];
}

std::string Call::text(std::string_view attribute, std::string_view fallback) {
  if (!has(attribute)) return std::string(fallback);
  if (!at(attribute).text) bad_input("the attribute '{}' must be a string", attribute);
  return *at(attribute).text;
}

std::string Call::choice(std::string_view attribute, std::initializer_list<std::string_view> options) {
  std::string chosen = text(attribute, *options.begin());
  if (std::ranges::count(options, chosen) == 0)
    bad_input("{}={} is not supported", attribute, quote_name(chosen));
  return chosen;
}

Axes Call::integers(std::string_view attribute, std::size_t count, std::int64_t fallback) {
  Axes values = has(attribute) ? at(attribute).integers : Axes(count, fallback);
  if (values.size() != count) bad_input("the attribute '{}' must hold {} integers", attribute, count);
  return values;
}

std::optional<Shape> Call::sizes_from(std::string_view attribute, std::size_t input) {
  if (has_input(input)) return known_sizes(input);
  if (!has(attribute)) return std::nullopt;
  const Attribute& found = at(attribute);
  if (!found.reals.empty() || found.text || found.tensor)
    bad_input("the attribute '{}' must hold integers", attribute);
  return Shape(found.integers.begin(), found.integers.end());
}

codegen::ReducedAxes Call::integers_from(std::string_view attribute, std::size_t input) {
  if (has_input(input)) return known_integers(input);
  const auto sizes = sizes_from(attribute, input);
  return sizes ? codegen::ReducedAxes(fixed_integers(*sizes)) : std::nullopt;
}

void Call::ignore(std::initializer_list<std::string_view> attributes) {
  for (const std::string_view attribute : attributes) find(attribute);
}

Value Call::embed(const StoredTensor& stored) {
  return translator_.embed(node_.outputs[0], stored, translator_.scopes_.back());
}

int Call::code_bits(std::size_t i) const {
  if (!has_input(i)) return 0;
  const auto [scope, name] = translator_.locate(node_.inputs[i]);
  return scope->code_bits.contains(*name) ? scope->code_bits.at(*name) : 0;
}

// Besides those that cast or quantise, the ops that take such types only move elements.
int Call::result_bits(const Value& result) const {
  return result_bits_.value_or(is_byte(result.dtype()) ? code_bits(0) : 0);
}

bool Call::note_slice(const Size& end, const Size& size) {
  if (end.constant() || !size.constant() || end.upper() <= *size.constant()) return false;
  std::int64_t& limit = translator_.slice_limits_.try_emplace(end, *size.constant()).first->second;
  limit = std::min(limit, *size.constant());
  return translator_.checks_slices_ && codegen::symbols_in({end}, b.symbols()).size() > 1;
}

void Call::refuse_unread() const {
  for (const auto& [name, attribute] : node_.attributes) {
    if (!read_.contains(&attribute)) bad_input("the attribute {} is not supported", quote_name(name));
  }
}

int resolve_axis(const Value& x, std::int64_t axis) {
  require_rank(x, 1, kAnyNumber);
  return codegen::resolve_dim(x, axis);
}

void require_rank(const Value& x, int least, int most) {
  if (x.rank() < least) bad_input("{} must have rank {} or more", x.describe(), least);
  if (x.rank() > most) bad_input("{} must have rank {} or less", x.describe(), most);
}

Value along_axis(Call& c, const Value& vector, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = element_count(vector.shape());
  return c.b.reshape(vector, shape);
}

Value flatten_at(Call& c, const Value& x, int axis) {
  return c.b.reshape(x, {element_count(sizes_of(x, 0, axis)), element_count(sizes_of(x, axis, x.rank()))});
}

}  // namespace autotune::driver::onnx
