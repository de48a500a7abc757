// The knobs, and what a config means for each stage. Values that do not suit a stage are bent until they do,
// so every mix is valid.
#pragma once

#include <functional>

#include "codegen/cuda/layout.h"

namespace autotune::codegen::cuda {

constexpr std::string_view kBlock = "BLOCK";
constexpr std::string_view kVectorBytes = "VECTOR_BYTES";
constexpr std::string_view kItems = "ITEMS";
constexpr std::string_view kRowThreads = "ROW_THREADS";
constexpr std::string_view kKeepRow = "KEEP_ROW";
constexpr std::string_view kColumnThreads = "COLUMN_THREADS";
constexpr std::string_view kSplits = "SPLITS";
constexpr std::string_view kTile = "TILE";
constexpr std::string_view kTileM = "TILE_M";
constexpr std::string_view kTileN = "TILE_N";
constexpr std::string_view kTileK = "TILE_K";
constexpr std::string_view kProductThreads = "PRODUCT_THREADS";
constexpr std::string_view kStages = "STAGES";
constexpr std::string_view kSplitK = "SPLIT_K";
constexpr std::string_view kGroup = "GROUP_M";
constexpr std::string_view kAttentionRows = "ATTENTION_ROWS";
constexpr std::string_view kAttentionKeys = "ATTENTION_KEYS";

// The threads of a reduction's block.
struct Teams {
  int members = 1;
  int count = 1;
};

struct ProductTiles {
  int rows = 0, columns = 0, depth = 0;
  int down = 1, across = 1;  // the squares that a thread owns, or on tensor cores a warp
  int threads = 0;
  int stages = 0;
  int shared_bytes = 0;
};

// Each warp has 16 of the rows. The depth and the columns are the head's, filled up to a multiple of 16.
struct AttentionTiles {
  int rows = 0, keys = 0, depth = 0, columns = 0;

  int threads() const { return rows / 16 * kWarp; }
  // The queries, and two blocks of keys and of values, whichever way each lies.
  int shared_bytes() const {
    const auto padded = [](int lines, int length) {
      return 2 * (lines * length + 8 * std::max(lines, length));
    };
    return padded(rows, depth) + 2 * (padded(keys, depth) + padded(keys, columns));
  }
};

class Schedule {
 public:
  Schedule(const Config& config, const CudaTarget& target, const GridLayout& plan)
      : config_(config), target_(target), plan_(plan) {}

  // A knob that the op does not offer has a value that is fine for a minor stage.
  int operator[](std::string_view knob) const;
  const CudaTarget& target() const { return target_; }

  // With vectors along the last outer axis.
  Walk outer_walk(const Stage& stage) const;
  // These two may be the body of peeled rows.
  Walk pointwise_walk(const Stage& stage) const;
  Walk pass_walk(const Stage& stage, const VarSet& vars) const;
  // The vectors in the longest pass of a row.
  Size row_length(const Layout& layout) const;
  // How many of its `steps` a thread has in flight together.
  int items(const Stage& stage, std::int64_t steps) const { return items(stage, steps, (*this)[kItems]); }
  static int items(const Stage& stage, std::int64_t steps, int wanted);
  Teams teams(const Layout& layout) const;
  ProductTiles tiles(const Layout& layout) const;
  AttentionTiles attention_tiles(const Layout& layout) const;

  // The analytic choices for `rows` rows of `length` vectors.
  int best_row_threads(std::int64_t rows, std::int64_t length) const;
  int best_column_threads(std::int64_t rows, std::int64_t length) const;

 private:
  const Config& config_;
  const CudaTarget& target_;
  const GridLayout& plan_;
};

// The stage of this form with the most points, which the form's own knobs are for. Null if there is none.
const Layout* main_stage(const GridLayout& plan, Form form);

using Planner = std::function<const GridLayout&(int splits, int depth_splits)>;
// `sizes` may lack symbols, which then count as large as they can be.
std::vector<Knob> list_knobs(const Planner& planner, const CudaTarget& target, const SymbolValues& sizes);

}  // namespace autotune::codegen::cuda
