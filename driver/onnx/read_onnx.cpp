#include "driver/onnx/read_onnx.h"

#include <algorithm>
#include <set>
#include <utility>

#include "codegen/graph/json_fields.h"
#include "driver/onnx/gaps.h"
#include "driver/onnx/needed_nodes.h"
#include "driver/onnx/table_limits.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace onnx {
namespace {

using codegen::Expansions;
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
  return list.empty() ? "" : fmt::format("unsupported ONNX op{}: {}", lacking.size() > 1 ? "s" : "", list);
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

class ModelReader {
 public:
  ModelReader(const Model& model, const std::map<std::string, Tensor>& given, const Dims& sizes,
              Expansions expansions = Expansions::Current)
      : model_(model), nodes_(needed_nodes(model)), given_(given), dims_(sizes), expansions_(expansions) {}

  OnnxGraph read_whole() {
    if (const std::string lacking = lacking_ops_text(nodes_); !lacking.empty()) bad_input("{}", lacking);
    return read();
  }

  OnnxGraph read_whole_or_part() {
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

 private:
  OnnxGraph read() {
    if (model_.opset < 1) bad_input("the model does not say which opset it uses");
    if (model_.opset > kNewestOpset)
      bad_input("opset {} is newer than the newest supported, {}", model_.opset, kNewestOpset);
    InputFacts facts{given_, {model_, given_, dims_}};
    std::optional<OnnxGraph> result;
    while (!result) result = try_build(facts);
    result->coverage.nodes = static_cast<int>(nodes_.size());
    result->cut = asked_cut(model_);
    return std::move(*result);
  }

  // Returns whether another reading may get further. What narrows the op least comes first.
  bool learn_from_refusal(InputFacts& facts, const Translator& translator,
                          const codegen::GraphBuilder& builder) const {
    if (facts.sizes.learn_maxima(translator.slice_limits(), builder.symbols()) ||
        facts.sizes.learn_from(builder))
      return true;
    if (!translator.slice_limits().empty() && !std::exchange(facts.checks_slices, true)) return true;
    return !leaves_gaps_ && facts.sizes.narrow_to_given();
  }

  // Nothing if it has learnt more of the inputs, and must be built again.
  std::optional<OnnxGraph> try_build(InputFacts& facts) {
    const std::size_t constants = facts.constants.size();
    codegen::GraphBuilder builder(model_.name, expansions_);
    Translator translator(model_, builder, [&](const std::string& name) {
      const Tensor* tensor = facts.find_given(name);
      if (tensor) facts.constants.insert(name);
      return tensor;
    });
    if (facts.checks_slices) translator.check_slices_at_run_time();
    InputDeclarer inputs(facts, builder);
    Gaps gaps(model_, builder, translator, inputs);
    define_inputs(translator, inputs, gaps);
    for (const Node* node : nodes_) {
      if (const std::string obstacle = gaps.obstacle(*node); !obstacle.empty()) {
        gaps.leave_out(*node, obstacle);
      } else if (const auto refusal = refusal_of([&] { translator.translate(*node); })) {
        if (facts.constants.size() > constants || learn_from_refusal(facts, translator, builder))
          return std::nullopt;
        if (!leaves_gaps_)
          bad_input("node {} ({}): {}", quote_name(node_name(*node)), node->op_type, *refusal);
        gaps.leave_out(*node, *refusal);
      }
    }
    std::set<std::string> listed;
    for (const ValueInfo& output : model_.outputs) {
      if (!listed.insert(output.name).second) continue;
      with_context([&] { return "output " + quote_name(output.name); },
                   [&] { leaves_gaps_ ? gaps.keep(output.name) : add_output(builder, translator, output); });
    }
    OnnxGraph result{builder.finish()};
    const std::vector<Symbol>& symbols = result.graph.signature.symbols;
    if (facts.constants.size() > constants || facts.sizes.learn_maxima(table_limits(result.graph), symbols) ||
        facts.sizes.learn_named_sums(symbols))
      return std::nullopt;
    result.coverage = std::move(gaps).coverage(result.graph);
    return result;
  }

  void define_inputs(Translator& translator, InputDeclarer& inputs, Gaps& gaps) const {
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

  static void add_output(codegen::GraphBuilder& builder, Translator& translator, const ValueInfo& output) {
    const Value& value = translator.value(output.name);
    if (output.element_type != 0 && dtype_of(output) != value.dtype())
      bad_input("it is declared as {}, but it is {}", dtype_name(dtype_of(output)), value.describe());
    builder.output(output.name, value);
  }

  const Model& model_;
  const std::vector<const Node*> nodes_;
  const std::map<std::string, Tensor>& given_;
  const Dims& dims_;
  Expansions expansions_;
  bool leaves_gaps_ = false;
};

OnnxGraph read_with(OnnxGraph (ModelReader::*read)(), std::string_view bytes, std::string_view source_name,
                    const std::optional<std::string>& path, const std::map<std::string, Tensor>& given,
                    const Dims& sizes, Expansions expansions = Expansions::Current) {
  return with_context([&] { return source_name; },
                      [&] {
                        const Model model = load_model(bytes, path);
                        return (ModelReader(model, given, sizes, expansions).*read)();
                      });
}

}  // namespace
}  // namespace onnx

OnnxGraph translate_model(const onnx::Model& model, const std::map<std::string, Tensor>& given,
                          const Dims& sizes) {
  return onnx::ModelReader(model, given, sizes).read_whole_or_part();
}

onnx::Model read_declarations(std::string_view bytes, std::string_view source_name,
                              const std::optional<std::string>& path) {
  return codegen::with_context(
      [&] { return source_name; },
      [&] {
        onnx::Model model = onnx::load_model(bytes, path);
        if (const std::string lacking = onnx::lacking_ops_text(onnx::needed_nodes(model)); !lacking.empty())
          bad_input("{}", lacking);
        return model;
      });
}

codegen::Graph read_onnx(std::string_view bytes, std::string_view source_name,
                         const std::optional<std::string>& path, const std::map<std::string, Tensor>& given,
                         const Dims& sizes) {
  return onnx::read_with(&onnx::ModelReader::read_whole, bytes, source_name, path, given, sizes).graph;
}

OnnxGraph read_onnx_in_part(std::string_view bytes, std::string_view source_name,
                            const std::optional<std::string>& path,
                            const std::map<std::string, Tensor>& given, const Dims& sizes,
                            codegen::Expansions expansions) {
  OnnxGraph result = onnx::read_with(&onnx::ModelReader::read_whole_or_part, bytes, source_name, path, given,
                                     sizes, expansions);
  std::string& refusal = result.coverage.refusal;
  if (!refusal.empty())
    refusal = fmt::format("{}: {}", source_name.substr(source_name.rfind('/') + 1), refusal);
  return result;
}

}  // namespace autotune::driver
