// The questions that decide a kernel's stages and loops, and a ranking of their answers.
#pragma once

#include "codegen/cpu/choices.h"
#include "codegen/cpu/cpu_generator.h"
#include "codegen/cpu/nest.h"
#include "codegen/lower/lower.h"

namespace autotune::codegen::cpu {

// All are variant knobs. STORE, the TILE and the TURN knobs have one for each site.
constexpr std::string_view kSplitColumns = "SPLIT_COLUMNS";  // threads share the length of columns
constexpr std::string_view kAttention = "ATTENTION";  // scores are used a block at a time, and never stored
constexpr std::string_view kMerge = "MERGE";  // a short last axis is walked as one with the axis before it
constexpr std::string_view kStore = "STORE";  // a value that would be computed more than once is stored
constexpr std::string_view kTile = "TILE";    // a chain of stages runs a tile at a time
constexpr std::string_view kTileRows = "TILE_ROWS";
constexpr std::string_view kTurn = "TURN";  // a Turn
constexpr std::string_view kTurnRows = "TURN_ROWS";
constexpr std::string_view kForm = "FORM";  // 1 takes each stage's second-best axis for its vectors

struct Structure {
  Nest nest;
  std::vector<Knob> picks;  // the questions that it met, with its answers as their defaults
  std::vector<Knob> sizes;
  double cost = 0;

  Config answers() const;  // to the picks
};

// Not for two threads at once.
class Structures {
 public:
  Structures(Graph graph, const CpuTarget& target, int threads)
      : graph_(std::move(graph)), target_(target), threads_(threads) {}

  // A question that `answers` leaves open takes its usual answer at these sizes.
  Structure build(const Config& answers, const SymbolValues& sizes);
  // The default, and then others by their cost, up to a bounded number.
  std::vector<Structure> rank(const SymbolValues& sizes);

 private:
  const Program& lowered(const LoweringOptions& options);
  bool choose_blocks(Choices& choices, LoweringOptions options);
  const Program& choose_lowering(Choices& choices, const SymbolValues& sizes);

  Graph graph_;
  CpuTarget target_;
  int threads_;
  std::map<LoweringOptions, Program> lowered_;
};

}  // namespace autotune::codegen::cpu
