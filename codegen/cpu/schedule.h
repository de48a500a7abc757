// The knobs of a nest's stages.
#pragma once

#include "codegen/cpu/cpu_generator.h"
#include "codegen/cpu/nest.h"

namespace autotune::codegen::cpu {

// Variant knobs.
constexpr std::string_view kLanes = "LANES";    // elements in a vector
constexpr std::string_view kUnroll = "UNROLL";  // vectors, and so accumulators, in a step
constexpr std::string_view kRows = "ROWS";      // rows worked on side by side
constexpr std::string_view kKeep = "KEEP";      // values kept for a row's next pass: 0 none, 1 costly, 2 most
constexpr std::string_view kPipeline = "PIPELINE";  // passes of successive rows: 1 in turn, 2 in one loop
constexpr std::string_view kStream = "STREAM";      // outputs bypass the caches
constexpr std::string_view kSplitMasks = "SPLIT_MASKS";        // loops are cut where a moving mask changes
constexpr std::string_view kStencilPoints = "STENCIL_POINTS";  // neighbouring windows taken at once

// The value of ROWS that takes a vector's worth of rows through each pass. It overrides PIPELINE.
constexpr int kRowsInBlocks = 16;

// Tiling knobs.
constexpr std::string_view kTasks = "TASKS";
constexpr std::string_view kPrefetch = "PREFETCH";         // bytes ahead of loads
constexpr std::string_view kPrefetchOut = "PREFETCH_OUT";  // bytes ahead of stores
constexpr std::string_view kPrefetchRow = "PREFETCH_ROW";  // the next row: 0 no, 1 to L1, 2 to L2
constexpr std::string_view kColumns = "COLUMNS";           // in a tile of column reductions
constexpr std::string_view kBlock = "BLOCK";               // rows that such a tile sums in registers
constexpr std::string_view kTileHeight = "TILE_HEIGHT";    // of a transposition, in output rows
constexpr std::string_view kTileWidth = "TILE_WIDTH";

// A config's variant knobs. One that the op does not have takes the value that changes nothing.
class Schedule {
 public:
  Schedule(const Config& config, const CpuTarget& target, int threads)
      : config_(config), target_(target), threads_(threads) {}

  bool has(std::string_view knob) const { return config_.contains(std::string(knob)); }
  int value(std::string_view knob, int absent = 0) const {
    return has(knob) ? static_cast<int>(config_.at(std::string(knob))) : absent;
  }
  int lanes() const { return value(kLanes, native_lanes()); }
  int native_lanes() const { return target_.vector_bytes / 4; }
  const Config& config() const { return config_; }
  const CpuTarget& target() const { return target_; }
  int threads() const { return threads_; }

 private:
  const Config& config_;
  const CpuTarget& target_;
  int threads_;
};

// Only knobs that change this nest's code are listed.
std::vector<Knob> list_knobs(const Nest& nest, const CpuTarget& target, int threads,
                             const SymbolValues& sizes);

}  // namespace autotune::codegen::cpu
