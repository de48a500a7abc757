#include "codegen/cpu/structure.h"

#include "codegen/cpu/constant_stages.h"
#include "codegen/cpu/nest_builder.h"
#include "codegen/cpu/nest_cost.h"
#include "codegen/cpu/product_shape.h"
#include "codegen/cpu/same_bits.h"
#include "codegen/lower/merge_short_axis.h"
#include "codegen/patterns/find_attention.h"

namespace autotune::codegen::cpu {
namespace {

// These bound the time that ranking takes.
constexpr std::size_t kMostStructures = 24;
constexpr std::size_t kMostNodesToRank = 400;
constexpr std::size_t kMostStoreSites = 3;

constexpr double kMostStoredScores = 1 << 22;

// The model is rough, so it overrules the usual answers only for this much.
constexpr double kClearGain = 0.85;
constexpr double kClearlyCheaper = 0.75;

// An op's products keep their knobs, whatever its structure.
std::string products_of(const Program& program) {
  return product_fingerprints(program.stages, program.buffers);
}

}  // namespace

Config Structure::answers() const {
  Config all;
  for (const Knob& knob : picks) all[knob.name] = knob.initial;
  return all;
}

const Program& Structures::lowered(const LoweringOptions& options) {
  if (const auto known = lowered_.find(options); known != lowered_.end()) return known->second;
  Program program = lower(graph_, options);
  mark_constant_temporaries(program);
  return lowered_[options] = std::move(program);
}

// Other products find their knobs by their order, so beside them this is no question. Nor is it where stored
// scores could take much memory.
bool Structures::choose_blocks(Choices& choices, LoweringOptions options) {
  if (find_attention(graph_).empty()) return false;
  options.blocks_attention = true;
  const Program& blocked = lowered(options);
  if (!blocked.has_attention()) return false;
  bool is_usual = false;
  double scores = 0;
  for (const Stage& stage : blocked.stages) {
    if (!stage.attention) continue;
    const Attention& attention = *stage.attention;
    double count = 1;
    for (const auto* axis : {&attention.batch, &attention.rows, &attention.keys})
      count *= static_cast<double>(stage.ir.count(*axis).upper());
    scores = std::max(scores, count);
    is_usual |= attention.has_softmax || attention.mask;
  }
  if (!products_of(blocked).empty() || (is_usual && scores > kMostStoredScores)) return is_usual;
  return choices.pick(std::string(kAttention), {0, 1}, is_usual ? 1 : 0) != 0;
}

const Program& Structures::choose_lowering(Choices& choices, const SymbolValues& sizes) {
  if (target_.same_bits) return lowered(same_bits_lowering());
  LoweringOptions options{.splits = threads_, .fewest_unsplit_rows = 2 * threads_};
  options.blocks_attention = choose_blocks(choices, options);
  const Program& plain = lowered(options);
  const std::string products = products_of(plain);
  const auto offer = [&](const std::string& name, const LoweringOptions& other) {
    if (choices.pick(name, {1}, 0) != 0 && products_of(lowered(other)) == products) options = other;
  };
  if (!options.blocks_attention && has_short_axis_to_merge(graph_) &&
      std::ranges::none_of(plain.stages, &Stage::has_window)) {
    LoweringOptions merging = options;
    merging.merges_short_axes = true;
    offer(std::string(kMerge), merging);
  }
  std::vector<NodeId> repeated = lowered(options).repeated;
  repeated.resize(std::min(repeated.size(), graph_.nodes.size() > kMostNodesToRank ? 0 : kMostStoreSites));
  for (int site = 0; site < std::ssize(repeated); ++site) {
    LoweringOptions storing = options;
    storing.stored.push_back(repeated[site]);
    offer(site_knob(kStore, site), storing);
  }

  const Program& split = lowered(options);
  if (threads_ == 1 || split.stages.size() < 2) return split;
  options.split_columns = false;
  const Program& unsplit = lowered(options);
  if (unsplit.stages.size() == split.stages.size() || products_of(unsplit) != products) return split;
  // Splitting reads memory better, but not if it costs the stage its other outputs, and so repeats work.
  const bool is_usual =
      instruction_cost(unsplit, target_, sizes) > kClearlyCheaper * instruction_cost(split, target_, sizes);
  return choices.pick(std::string(kSplitColumns), {0, 1}, is_usual ? 1 : 0) != 0 ? split : unsplit;
}

Structure Structures::build(const Config& answers, const SymbolValues& sizes) {
  Choices choices(answers);
  Nest nest = build_nest(choose_lowering(choices, sizes), target_, threads_, sizes, choices);
  const double cost = nest_cost(nest, target_, threads_, sizes);
  return {std::move(nest), choices.picks(), choices.sizes(), cost};
}

// Best first: each step tries every other answer to one question of the cheapest structure so far.
std::vector<Structure> Structures::rank(const SymbolValues& sizes) {
  std::vector<Structure> found{build({}, sizes)};
  const Config usual = found[0].answers();
  std::set<Config> tried{usual};
  std::set<Config> distinct{usual};
  const std::size_t most = graph_.nodes.size() > kMostNodesToRank ? 4 : kMostStructures;
  for (std::size_t done = 0; done < found.size() && tried.size() < most; ++done) {
    std::ranges::stable_sort(std::span(found).subspan(done), {}, &Structure::cost);
    const Config parent = found[done].answers();
    for (const Knob& question : std::vector(found[done].picks)) {
      for (const std::int64_t option : question.values) {
        Config answers = parent;
        answers[question.name] = option;
        if (!tried.insert(answers).second) continue;
        Structure structure = build(answers, sizes);
        if (distinct.insert(structure.answers()).second) found.push_back(std::move(structure));
      }
    }
  }
  // Each answer that departs from the usual one must earn its place.
  std::ranges::stable_sort(found, {}, [&](const Structure& structure) {
    const auto departures = std::ranges::count_if(structure.picks, [&](const Knob& knob) {
      return knob.initial != (usual.contains(knob.name) ? usual.at(knob.name) : 0);
    });
    return departures == 0 ? kClearGain * structure.cost
                           : structure.cost * (1 + 0.02 * static_cast<double>(departures - 1));
  });
  return found;
}

}  // namespace autotune::codegen::cpu
