// Which knobs an op offers, and their analytic defaults.
#include "codegen/cuda/schedule.h"

namespace autotune::codegen::cuda {
namespace {

// Splitting this finely shows every stage that any split would make.
constexpr int kProbeSplits = 64;
constexpr int kMostSplits = 1024;
constexpr std::int64_t kLeastPointsInPiece = 4096;
// A row up to this long is best read once, by one block, however few rows there are.
constexpr std::int64_t kLongestUnsplitRow = 32768;

std::vector<std::int64_t> powers_of_two(int low, int high) {
  std::vector<std::int64_t> values;
  for (int value = low; value <= high; value *= 2) values.push_back(value);
  return values;
}

class KnobLister {
 public:
  KnobLister(const Planner& planner, const CudaTarget& target, const SymbolValues& sizes)
      : planner_(planner), target_(target), sizes_(sizes), whole_(planner(1, 1)) {}

  std::vector<Knob> list() {
    add_splits();
    if (const Layout* product = main_stage(whole_, Form::Product)) add_product_knobs(*product);
    if (main_stage(whole_, Form::Attention)) {
      add(kAttentionRows, powers_of_two(16, 128), 64);
      add(kAttentionKeys, powers_of_two(16, 128), 64);
    }
    add_depth_splits();
    const GridLayout& plan = planner_(chosen(kSplits), chosen(kSplitK));
    const GridLayout& finest = planner_(config_.contains(std::string(kSplits)) ? kProbeSplits : 1, 1);
    const auto has = [&](Form form) { return main_stage(whole_, form) || main_stage(finest, form); };
    const bool reduces = has(Form::Rows) || has(Form::Columns);
    if (!reduces && !has(Form::Pointwise) && !has(Form::Transposed)) return knobs_;

    const Schedule schedule(config_, target_, plan);
    add(kBlock, powers_of_two(64, target_.threads_per_block), 256);
    add(kVectorBytes, powers_of_two(4, kWidestAccess), kWidestAccess);
    if (reduces || has(Form::Pointwise))
      add(kItems, powers_of_two(1, 8), reduces ? 4 : pointwise_items(plan, schedule));
    if (has(Form::Transposed)) add(kTile, {16, 32, 64}, 64);
    if (!reduces) return knobs_;

    std::int64_t kept_elements = 0;
    for (const Form form : {Form::Columns, Form::Rows}) {
      if (!has(form)) continue;
      const Layout* layout = main_stage(plan, form);
      const int width = layout && form == Form::Columns ? schedule.outer_walk(layout->stage).width : 1;
      const std::int64_t rows =
          layout ? typical(vector_count(layout->stage.ir, {layout->stage.outer, width})) : 1;
      const std::int64_t length = layout ? typical(schedule.row_length(*layout)) : 1;
      if (form == Form::Columns) {
        add(kColumnThreads, powers_of_two(4, 256), schedule.best_column_threads(rows, length));
      } else {
        add(kRowThreads, row_thread_choices(), schedule.best_row_threads(rows, length));
      }
      if (layout) kept_elements = std::max(kept_elements, elements_in_thread(*layout, schedule, length));
    }
    add(kKeepRow, {0, 1}, kept_elements <= 32 ? 1 : 0);
    return knobs_;
  }

 private:
  std::int64_t typical(const Size& size) const {
    return std::max<std::int64_t>(size.substitute(sizes_).upper(), 1);
  }
  int chosen(std::string_view knob) const {
    const auto entry = config_.find(std::string(knob));
    return entry == config_.end() ? 1 : static_cast<int>(entry->second);
  }

  void add(std::string_view name, std::vector<std::int64_t> values, std::int64_t initial,
           KnobKind kind = KnobKind::Variant) {
    const auto distance = [&](std::int64_t value) { return std::abs(value - initial); };
    config_[std::string(name)] = initial = *std::ranges::min_element(values, {}, distance);
    knobs_.push_back({std::string(name), kind, std::move(values), initial});
  }

  std::vector<std::int64_t> row_thread_choices() const {
    const Layout* layout = main_stage(whole_, Form::Rows);
    const std::int64_t length =
        layout ? typical(layout->stage.points()) / typical(layout->stage.ir.count(layout->stage.outer))
               : 1024;
    const int most = power_of_two(length, 1, target_.threads_per_block);
    return powers_of_two(std::max(most / 64, 1), most);
  }

  // Of the registers that a kept row would take. Rows that are far shorter than they may be are not worth
  // keeping.
  std::int64_t elements_in_thread(const Layout& layout, const Schedule& schedule, std::int64_t length) const {
    const Stage& stage = layout.stage;
    const std::int64_t longest = schedule.row_length(layout).upper();
    if (longest > 2 * length) return INT64_MAX;
    const int width = layout.form == Form::Rows ? schedule.pass_walk(stage, list_passes(stage)[0].vars).width
                                                : schedule.outer_walk(stage).width;
    const int members = schedule.teams(layout).members;
    // The largest blocks leave each thread few registers.
    return longest / members * width * (members > 512 ? 2 : 1);
  }

  int pointwise_items(const GridLayout& plan, const Schedule& schedule) const {
    const Layout* layout = main_stage(plan, Form::Pointwise);
    if (!layout) return 1;
    const Walk walk = schedule.pointwise_walk(layout->stage);
    const std::int64_t waves =
        typical(vector_count(layout->stage.ir, walk)) / (target_.multiprocessors * std::int64_t{2048});
    return power_of_two(waves, 1, std::clamp(8 / walk.width, 1, 4));  // more elements than that may spill
  }

  // How many ways to cut a reduction stage's rows so that it has a few blocks for each multiprocessor.
  int splits_to_fill(const Layout& layout) const {
    const std::int64_t rows = typical(layout.stage.ir.count(layout.stage.outer));
    const std::int64_t points = typical(layout.stage.points());
    const std::int64_t blocks = layout.form == Form::Rows ? rows : rows / kWarp + 1;
    if (layout.form == Form::Rows &&
        (points / rows <= kLongestUnsplitRow || 3 * rows >= target_.multiprocessors))
      return 1;
    if (blocks >= 2 * target_.multiprocessors) return 1;
    return power_of_two(
        std::min(3 * target_.multiprocessors / blocks, points / blocks / kLeastPointsInPiece / 2), 1,
        kMostSplits);
  }

  void add_splits() {
    if (planner_(kProbeSplits, 1).layouts.size() == whole_.layouts.size()) return;
    int splits = 1;
    for (const Layout& layout : whole_.layouts) {
      const bool reduces = layout.form == Form::Rows || layout.form == Form::Columns;
      if (reduces && !layout.stage.is_product) splits = std::max(splits, splits_to_fill(layout));
    }
    std::vector<std::int64_t> values =
        powers_of_two(std::max(splits / 8, 2), std::clamp(splits * 8, 32, kMostSplits));
    values.insert(values.begin(), 1);
    add(kSplits, std::move(values), splits);
  }

  std::int64_t tile_count(const Layout& layout, int rows, int columns) const {
    const Ir& ir = layout.stage.ir;
    const ProductAxes& axes = layout.product;
    return typical(ir.count(axes.batch)) * typical(divide_up(ir.count(axes.rows), rows)) *
           typical(divide_up(ir.count(axes.columns), columns));
  }

  void add_product_knobs(const Layout& layout) {
    const Ir& ir = layout.stage.ir;
    const bool is_wide_type = byte_size(ir[layout.product.reduction].dtype) == 8;
    const int most_rows = power_of_two(typical(ir.count(layout.product.rows)), 16, 128);
    const int most_columns = power_of_two(typical(ir.count(layout.product.columns)), 16, 128);
    int rows = std::min(most_rows, is_wide_type ? 64 : 128);
    int columns = std::min(most_columns, is_wide_type ? 64 : 128);
    // The largest tile that leaves few multiprocessors idle.
    while (4 * tile_count(layout, rows, columns) < 3 * target_.multiprocessors && rows * columns > 32 * 64)
      (columns > rows ? columns : rows) /= 2;
    add(kTileM, powers_of_two(16, most_rows), rows);
    add(kTileN, powers_of_two(16, most_columns), columns);
    add(kTileK, layout.half ? powers_of_two(16, 64) : powers_of_two(8, 32),
        layout.half                ? 32
        : rows * columns > 64 * 64 ? 8
                                   : 16);
    add(kProductThreads, powers_of_two(64, 512), rows * columns >= 128 * 128 || is_wide_type ? 256 : 128);
    if (std::ranges::any_of(whole_.layouts, [](const Layout& any) { return any.half.has_value(); }))
      add(kStages, {2, 3, 4}, 3);
    add(kGroup, {1, 4, 8, 16}, 8, KnobKind::Tiling);
  }

  void add_depth_splits() {
    constexpr int kMostDepthSplits = 16;
    constexpr std::int64_t kLeastDepthInPiece = 256;
    if (planner_(1, 2).layouts.size() == whole_.layouts.size()) return;
    const Layout* largest = nullptr;
    for (const Layout& layout : whole_.layouts) {
      if (layout.stage.is_product && !layout.stage.attention &&
          (!largest || typical(layout.stage.points()) > typical(largest->stage.points())))
        largest = &layout;
    }
    int splits = splits_to_fill(*largest);
    if (largest->form == Form::Product) {
      const std::int64_t tiles = tile_count(*largest, chosen(kTileM), chosen(kTileN));
      const std::int64_t depth = typical(largest->stage.ir.count(largest->product.depth));
      splits = 2 * tiles > target_.multiprocessors
                   ? 1
                   : power_of_two(std::min(target_.multiprocessors / tiles, depth / kLeastDepthInPiece / 2),
                                  1, kMostDepthSplits);
    }
    add(kSplitK, powers_of_two(1, kMostDepthSplits), splits);
  }

  const Planner& planner_;
  const CudaTarget& target_;
  const SymbolValues& sizes_;
  const GridLayout& whole_;
  Config config_;  // the defaults so far
  std::vector<Knob> knobs_;
};

}  // namespace

std::vector<Knob> list_knobs(const Planner& planner, const CudaTarget& target, const SymbolValues& sizes) {
  return KnobLister(planner, target, sizes).list();
}

}  // namespace autotune::codegen::cuda
