#include "driver/onnx/model_reader.h"

#include <algorithm>
#include <set>
#include <utility>

#include "codegen/graph/json_fields.h"
#include "driver/onnx/needed_nodes.h"
#include "driver/onnx/table_limits.h"
#include "runtime/text/words.h"

namespace autotune::driver::onnx {
namespace {

using codegen::with_context;

constexpr std::int64_t kNewestOpset = 29;

// Empty if it lacks none.
std::string lacking_ops_text(const std::vector<const Node*>& nodes) {
  std::set<std::string> lacking;
  for (const Node* node : nodes) {
    if (!is_supported(*node)) lacking.insert(quote_name(full_op_name(*node)));
  }
  std::string list;
  for (const std::string& name : lacking) list += (list.empty() ? "" : ", ") + name;
  return list.empty() ? ""
                      : fmt::format(
                            "unsupported ONNX op{}: {}; export the model with other ops there, or cut it "
                            "with onnx.utils.extract_model and run that part elsewhere",
                            lacking.size() > 1 ? "s" : "", list);
}

std::optional<bool> asked_cut(const Model& model) {
  const auto entry = model.metadata.find("autotune.cut");
  if (entry == model.metadata.end()) return std::nullopt;
  if (entry->second != "yes" && entry->second != "no")
    bad_input("the metadata 'autotune.cut' must be yes or no, not {}", quote_name(entry->second));
  return entry->second == "yes";
}

// The message of the BadInput that `step` throws, if it does.
template <typename Step>
std::optional<std::string> refusal_of(const Step& step) {
  try {
    step();
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadInput) throw;
    return error.what();
  }
}

std::vector<std::string> unread_inputs(const codegen::Graph& graph) {
  std::vector<bool> is_read(graph.signature.inputs.size());
  for (const codegen::Node& node : graph.nodes) {
    if (node.op == codegen::Primitive::Input) is_read[node.input] = true;
  }
  std::vector<std::string> names;
  for (std::size_t i = 0; i < is_read.size(); ++i) {
    if (!is_read[i]) names.push_back(graph.signature.inputs[i].name);
  }
  return names;
}

}  // namespace

ModelReader::ModelReader(const Model& model, const std::map<std::string, Tensor>& given, const Dims& sizes,
                         codegen::Expansions expansions)
    : model_(model), nodes_(needed_nodes(model)), given_(given), dims_(sizes), expansions_(expansions) {}

void ModelReader::require_known_ops() const {
  if (const std::string lacking = lacking_ops_text(nodes_); !lacking.empty()) bad_input("{}", lacking);
}

OnnxGraph ModelReader::read_whole() {
  require_known_ops();
  return read();
}

OnnxGraph ModelReader::read_stage(const std::string& scope) {
  scope_ = scope;
  return read_whole();
}

OnnxGraph ModelReader::read_whole_or_part() {
  OnnxGraph result;
  const std::optional<std::string> refusal = refusal_of([&] { result = read_whole(); });
  if (!refusal) return result;
  leaves_gaps_ = true;
  if (refusal_of([&] { result = read(); }) || result.coverage.left_out.empty()) bad_input("{}", *refusal);
  for (codegen::InputData& data : result.graph.input_data) data.value = nullptr;
  result.coverage.refusal = *refusal;
  result.lacks_ops = !lacking_ops_text(nodes_).empty();
  return result;
}

OnnxGraph ModelReader::read() {
  if (model_.opset < 1) bad_input("the model does not say which opset it uses");
  if (model_.opset > kNewestOpset)
    bad_input("opset {} is newer than the newest supported, {}", model_.opset, kNewestOpset);
  InputFacts facts{given_,
                   {model_, given_, dims_, scope_ ? OpenSizes::Ranges::Widest : OpenSizes::Ranges::Usual}};
  std::optional<OnnxGraph> result;
  while (!result) result = try_build(facts);
  result->coverage.nodes = static_cast<int>(nodes_.size());
  result->cut = asked_cut(model_);
  result->given_sizes = facts.sizes.given_values(result->graph.signature.symbols);
  result->entry.step.op.unread = unread_inputs(result->graph);
  return std::move(*result);
}

// Returns whether another reading may get further. What narrows the op least comes first.
bool ModelReader::learn_from_refusal(const Node& node, InputFacts& facts, const Translator& translator,
                                     const codegen::GraphBuilder& builder) const {
  OpenSizes& sizes = facts.sizes;
  if (sizes.learn_maxima(translator.slice_limits(), builder.symbols()) || sizes.learn_from(builder))
    return true;
  // Checked slices take fewer calls, so they stay only if they get the reading past this node.
  if (facts.checks_slices_for == &node) {
    facts.checks_slices_for = nullptr;
  } else if (!translator.slice_limits().empty() && facts.checks_slices_for == nullptr &&
             facts.tried_slices_for.insert(&node).second) {
    facts.checks_slices_for = &node;
    return true;
  }
  if (leaves_gaps_) return false;
  return sizes.narrow_ranges() || sizes.tell_from_one() || sizes.fix_sizes_from_values() ||
         (scope_ && !std::exchange(facts.asks_for_any_value, true)) || sizes.fix_all();
}

// Nothing if it has learnt more of the inputs, and must be built again.
std::optional<OnnxGraph> ModelReader::try_build(InputFacts& facts) {
  const std::size_t decided = facts.decided_count();
  codegen::GraphBuilder builder(model_.name, expansions_);
  Translator translator(model_, builder, [&](const std::string& name) {
    const Tensor* tensor = facts.find_given(name);
    if (tensor) facts.constants.insert(name);
    return tensor;
  });
  if (facts.checks_slices_for != nullptr) translator.check_slices_at_run_time();
  InputDeclarer inputs(facts, builder);
  Gaps gaps(model_, builder, translator, inputs);
  std::optional<Staging> staging;
  if (scope_) staging.emplace(model_, nodes_, facts, translator);
  if (const auto refusal = refusal_of([&] { define_inputs(translator, inputs, gaps); })) {
    if (facts.sizes.narrow_ranges() || (scope_ && facts.sizes.fix_all())) return std::nullopt;
    bad_input("{}", *refusal);
  }
  const auto translate = [&](const Node& node) {
    builder.forget_unmet_sizes();
    try {
      if (!staging || !staging->must_wait(node)) translator.translate(node);
    } catch (const Wanted& wanted) {
      staging.value().wait(node, wanted);
    }
  };
  for (const Node* node : nodes_) {
    if (const std::string obstacle = gaps.obstacle(*node); !obstacle.empty()) {
      gaps.leave_out(*node, obstacle);
    } else if (const auto refusal = refusal_of([&] { translate(*node); })) {
      if (facts.decided_count() > decided || learn_from_refusal(*node, facts, translator, builder))
        return std::nullopt;
      if (!leaves_gaps_) bad_input("node {} ({}): {}", quote_name(node_name(*node)), node->op_type, *refusal);
      gaps.leave_out(*node, *refusal);
    }
  }
  if (facts.decided_count() > decided) return std::nullopt;
  if (auto control = staging ? staging->ready_control(*scope_) : std::nullopt)
    return OnnxGraph{.entry = {.step = {.control = std::move(*control)}}};
  staging && staging->has_waiting_nodes() ? staging->add_outputs(builder)
                                          : add_outputs(builder, translator, gaps);

  OnnxGraph result{builder.finish()};
  const std::vector<Symbol>& symbols = result.graph.signature.symbols;
  if (facts.sizes.learn_maxima(table_limits(result.graph), symbols) || facts.sizes.learn_named_sums(symbols))
    return std::nullopt;
  result.coverage = std::move(gaps).coverage(result.graph);
  result.entry.step.op = {.decisions = inputs.decisions(),
                          .is_makeshift = !scope_ && translator.is_makeshift()};
  return result;
}

void ModelReader::define_inputs(Translator& translator, InputDeclarer& inputs, Gaps& gaps) const {
  for (const ValueInfo& input : model_.inputs) {
    // An initializer is the default of an input with its name.
    if (model_.initializers.contains(input.name) && !given_.contains(input.name)) continue;
    const auto context = [&] { return "input " + quote_name(input.name); };
    const auto refusal = leaves_gaps_ ? refusal_of([&] { dtype_of(input); }) : std::nullopt;
    if (refusal) {
      gaps.leave_out_input(input.name, context() + ": " + *refusal);
    } else {
      with_context(context, [&] { translator.define(input.name, inputs.declare(input)); });
    }
  }
}

void ModelReader::add_outputs(codegen::GraphBuilder& builder, Translator& translator, Gaps& gaps) const {
  const auto add = [&](const ValueInfo& output) {
    const Value& value = translator.value(output.name);
    if (output.element_type != 0 && dtype_of(output) != value.dtype())
      bad_input("it is declared as {}, but it is {}", dtype_name(dtype_of(output)), value.describe());
    builder.output(output.name, value);
  };
  std::set<std::string> listed;
  for (const ValueInfo& output : model_.outputs) {
    if (!listed.insert(output.name).second) continue;
    with_context([&] { return "output " + quote_name(output.name); },
                 [&] { leaves_gaps_ ? gaps.keep(output.name) : add(output); });
  }
}

}  // namespace autotune::driver::onnx
