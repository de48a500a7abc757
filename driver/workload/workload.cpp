#include "driver/workload/workload.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "codegen/graph/names.h"
#include "codegen/graph/op_id.h"
#include "codegen/graph/serialize.h"
#include "runtime/base/error.h"
#include "runtime/store/manifest_json.h"
#include "runtime/text/quoting.h"

namespace autotune::driver {
namespace {

// An attention block, or a norm and a perceptron, is a chain of three. Beyond that, one set of knobs would
// have to suit stages that have little in common.
constexpr int kLongestChainInOneOp = 3;
constexpr std::size_t kMostPiecesInOneOp = 64;

constexpr std::string_view kSourceFormat = "autotune.model";

bool is_large(const codegen::CutGraph& cut) {
  return codegen::longest_chain(cut) > kLongestChainInOneOp || cut.pieces.size() > kMostPiecesInOneOp;
}

// Between nodes that someone else runs, a view needs no kernel, and neither does work on weights or shapes.
bool is_worth_tuning_alone(const codegen::GraphPiece& piece) {
  const auto is_view = [](const codegen::Node& node) {
    return node.op == codegen::Primitive::Input || node.op == codegen::Primitive::Reshape;
  };
  return !std::ranges::all_of(piece.graph.signature.inputs, &TensorSpec::constant) &&
         !std::ranges::all_of(piece.graph.nodes, is_view);
}

codegen::CutGraph cut_covered(const codegen::Graph& graph, const Coverage& coverage) {
  codegen::CutGraph cut = codegen::cut_graph(graph, coverage.foreign_inputs);
  if (!coverage.left_out.empty()) std::erase_if(cut.pieces, std::not_fn(is_worth_tuning_alone));
  return cut;
}

// Exporters name a value after its module's path, with this at the end.
std::string short_label(std::string label) {
  constexpr std::string_view kSuffix = "_output_0";
  if (label.ends_with(kSuffix)) label.resize(label.size() - kSuffix.size());
  return label.substr(label.starts_with('/') ? 1 : 0);
}

}  // namespace

Workload::Workload(std::unique_ptr<Op> whole, codegen::CutGraph cut, Coverage coverage)
    : whole_(std::move(whole)), coverage_(std::move(coverage)), cut_(std::move(cut)) {
  const std::vector<Symbol>& symbols = cut_.symbols;
  for (codegen::GraphPiece& piece : std::exchange(cut_.pieces, {})) {
    PlanStep& step = steps_.emplace_back(PlanStep{.inputs = piece.inputs, .outputs = piece.outputs});
    for (const Symbol& symbol : piece.graph.signature.symbols)
      step.symbols.push_back(std::ranges::find(symbols, symbol.name, &Symbol::name) - symbols.begin());
    step.op = add_piece(std::move(piece.graph));
  }
}

int Workload::add_piece(codegen::Graph graph) {
  const auto same =
      std::ranges::find(pieces_, codegen::op_id(graph), [](const auto& piece) { return piece->info().id; });
  if (same != pieces_.end()) return static_cast<int>(same - pieces_.begin());

  const std::string name = info().name + "/" + short_label(graph.name);
  const auto is_taken = [&](const std::string& identifier) {
    return identifier == info().identifier || std::ranges::any_of(pieces_, [&](const auto& piece) {
             return piece->info().identifier == identifier;
           });
  };
  graph.name = name;
  for (int number = 2; is_taken(codegen::snake_case_identifier(graph.name)); ++number)
    graph.name = fmt::format("{} {}", name, number);
  pieces_.push_back(std::make_unique<Workload>(make_graph_op(std::move(graph))));
  return static_cast<int>(pieces_.size()) - 1;
}

void Workload::set_session_entry(SessionEntry entry) {
  session_entry_ = std::move(entry);
  session_entry_.step.op.op_id = info().id;
  session_entry_.step.op.signature = write_signature(signature());
}

void Workload::require_whole() const {
  if (!can_run())
    bad_input("{}; `autotune tune` tunes the rest of the model, but it cannot run", coverage_.refusal);
}

std::vector<UnitUse> Workload::units_at(const SymbolValues& sizes) const {
  if (!is_cut()) return {{this, sizes, {0}}};
  std::vector<std::int64_t> ordered = in_symbol_order(signature(), sizes);
  constexpr std::int64_t kUsualSpare = 16;  // of a cache, so that its strides are those of no dense tensor
  for (const Symbol& spare : std::span(cut_.symbols).subspan(ordered.size()))
    ordered.push_back(std::min(kUsualSpare, spare.max));
  std::vector<UnitUse> uses;
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    UnitUse use{pieces_[steps_[i].op].get()};
    const std::vector<Symbol>& symbols = use.unit->signature().symbols;
    for (std::size_t symbol = 0; symbol < symbols.size(); ++symbol)
      use.sizes[symbols[symbol].name] = ordered[steps_[i].symbols[symbol]];
    const auto same = std::ranges::find_if(
        uses, [&](const UnitUse& other) { return other.unit == use.unit && other.sizes == use.sizes; });
    (same != uses.end() ? *same : uses.emplace_back(std::move(use))).steps.push_back(i);
  }
  return uses;
}

void Workload::set_naming(Naming naming) {
  whole_->set_naming(naming);
  naming.file_labels.clear();
  for (const auto& piece : pieces_) piece->set_naming(naming);
}

std::string Workload::stored_source() const {
  if (!is_cut()) return whole_->stored_source();
  nlohmann::ordered_json source = {
      {"format", kSourceFormat},        {"nodes", coverage_.nodes},
      {"left_out", coverage_.left_out}, {"foreign_inputs", coverage_.foreign_inputs},
      {"refusal", coverage_.refusal},   {"graph", whole_->stored_source()}};
  return json_text(source);
}

std::unique_ptr<Workload> make_onnx_workload(OnnxGraph model) {
  const Coverage& coverage = model.coverage;
  const bool is_whole = coverage.left_out.empty();
  codegen::CutGraph cut = cut_covered(model.graph, coverage);
  // Only a plan lets a cache grow in place, and only a session keeps the room for it.
  const bool grows_caches =
      !cut.caches.empty() && !model.entry.model_id.empty() && !model.entry.step.op.is_tuned_whole;
  const bool wants_cut = model.cut.value_or(model.lacks_ops || is_large(cut) || grows_caches);
  if (!is_whole && (!wants_cut || cut.pieces.empty())) bad_input("{}", coverage.refusal);
  std::unique_ptr<Op> whole = make_graph_op(std::move(model.graph));
  auto workload =
      !wants_cut || (is_whole && cut.pieces.size() == 1)
          ? std::make_unique<Workload>(std::move(whole))
          : std::make_unique<Workload>(std::move(whole), std::move(cut), std::move(model.coverage));
  workload->set_session_entry(std::move(model.entry));
  return workload;
}

std::unique_ptr<Workload> restore_model(std::string_view source,
                                        const std::vector<std::shared_ptr<const Tensor>>& values) {
  if (!source.starts_with(fmt::format(R"({{"format":"{}")", kSourceFormat))) return nullptr;
  try {
    const auto document = nlohmann::ordered_json::parse(source);
    Coverage coverage{document.at("nodes"), document.at("left_out"), document.at("foreign_inputs"),
                      document.at("refusal")};
    codegen::Graph graph = codegen::deserialize_graph(document.at("graph").get<std::string>(), values);
    codegen::CutGraph cut = cut_covered(graph, coverage);
    return std::make_unique<Workload>(make_graph_op(std::move(graph)), std::move(cut), std::move(coverage));
  } catch (const nlohmann::json::exception& error) {
    bad_input("the stored model is damaged: {}", error.what());
  }
}

}  // namespace autotune::driver
