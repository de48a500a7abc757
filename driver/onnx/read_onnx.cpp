#include "driver/onnx/read_onnx.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "codegen/graph/json_fields.h"
#include "codegen/graph/limits.h"
#include "codegen/graph/size_facts.h"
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
      : model_(model), nodes_(needed_nodes(model)), facts_{given, sizes}, expansions_(expansions) {}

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
  // By the first policy that leaves out the fewest nodes.
  OnnxGraph read() {
    if (model_.opset < 1) bad_input("the model does not say which opset it uses");
    if (model_.opset > kNewestOpset)
      bad_input("opset {} is newer than the newest supported, {}", model_.opset, kNewestOpset);
    const std::size_t unsupported =
        std::ranges::count_if(nodes_, [](const Node* node) { return !is_supported(*node); });
    std::optional<OnnxGraph> best;
    std::optional<std::string> first_refusal;
    for (const SizePolicy& policy : size_policies(model_, facts_.given)) {
      facts_.policy = policy;
      const auto refusal = refusal_of([&] {
        // Once it is known which inputs decide shapes, the graph is built again with them as constants.
        const std::size_t known = facts_.constants.size();
        OnnxGraph result = build_in_valid_ranges();
        if (facts_.constants.size() != known) result = build_in_valid_ranges();
        if (!best || result.coverage.left_out.size() < best->coverage.left_out.size())
          best = std::move(result);
      });
      if (!first_refusal) first_refusal = refusal;
      if (best && best->coverage.left_out.size() == unsupported) break;
    }
    if (!best) bad_input("{}", *first_refusal);
    best->coverage.nodes = static_cast<int>(nodes_.size());
    best->cut = asked_cut(model_);
    return std::move(*best);
  }

  OnnxGraph build_in_valid_ranges() {
    for (;;) {
      if (auto result = try_build()) return std::move(*result);
    }
  }

  // A model that takes the first `length` rows of a table of positions is valid only while there are that
  // many. Returns whether this lowers any symbol's range.
  bool learn_maxima(const std::map<Size, std::int64_t>& limits, std::span<const Symbol> symbols) {
    bool lowered = false;
    for (const auto& [end, limit] : limits) {
      const std::vector<Symbol> mentioned = codegen::symbols_in({end}, symbols);
      if (mentioned.size() != 1) continue;
      const std::string& name = mentioned[0].name;
      std::int64_t& most = facts_.maxima.try_emplace(name, codegen::kDefaultSymbolMax).first->second;
      std::int64_t fitting = most;
      while (fitting > 0 && end.evaluate({{name, fitting}}) > limit) --fitting;
      if (fitting == 0 || fitting == most) continue;
      most = fitting;
      lowered = true;
    }
    return lowered;
  }

  // A model is valid only while its windows fit. Returns whether that raises a symbol's least value.
  bool learn_minimum(const codegen::GraphBuilder& builder) {
    const std::optional<Size>& margin = builder.unmet_margin();
    const std::vector<Symbol> mentioned = codegen::symbols_in({margin.value_or(0)}, builder.symbols());
    if (mentioned.size() != 1) return false;
    const Symbol& symbol = mentioned[0];
    const auto is_too_small = [&](std::int64_t size) { return margin->evaluate({{symbol.name, size}}) < 0; };
    if (!is_too_small(symbol.min) || is_too_small(symbol.max)) return false;
    std::int64_t low = symbol.min, high = symbol.max;
    while (high - low > 1) (is_too_small(std::midpoint(low, high)) ? low : high) = std::midpoint(low, high);
    facts_.minima[symbol.name] = high;
    return true;
  }

  // Nothing if it must be built again with narrower ranges.
  std::optional<OnnxGraph> try_build() {
    codegen::GraphBuilder builder(model_.name, expansions_);
    Translator translator(model_, builder, [&](const std::string& name) {
      const Tensor* tensor = facts_.find_given(name);
      if (tensor) facts_.constants.insert(name);
      return tensor;
    });
    InputDeclarer inputs(model_, facts_, builder);
    Gaps gaps(model_, builder, translator, inputs);
    define_inputs(translator, inputs, gaps);
    for (const Node* node : nodes_) {
      if (const std::string obstacle = gaps.obstacle(*node); !obstacle.empty()) {
        gaps.leave_out(*node, obstacle);
      } else if (const auto refusal = refusal_of([&] { translator.translate(*node); })) {
        if (learn_maxima(translator.slice_limits(), builder.symbols()) || learn_minimum(builder))
          return std::nullopt;
        if (!leaves_gaps_)
          bad_input("node {} ({}): {}", quote_name(node_name(*node)), node->op_type, *refusal);
        gaps.leave_out(*node, *refusal);
      }
    }
    for (const ValueInfo& output : model_.outputs) {
      with_context([&] { return "output " + quote_name(output.name); },
                   [&] { leaves_gaps_ ? gaps.keep(output.name) : add_output(builder, translator, output); });
    }
    OnnxGraph result{builder.finish()};
    if (learn_maxima(table_limits(result.graph), result.graph.signature.symbols)) return std::nullopt;
    result.coverage = std::move(gaps).coverage(result.graph);
    return result;
  }

  void define_inputs(Translator& translator, InputDeclarer& inputs, Gaps& gaps) const {
    for (const ValueInfo& input : model_.inputs) {
      // An initializer is the default of an input with its name.
      if (model_.initializers.contains(input.name) && !facts_.find_given(input.name)) continue;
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
  InputFacts facts_;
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
