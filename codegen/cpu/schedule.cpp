// Which knobs an op has, and their analytic defaults.
#include "codegen/cpu/schedule.h"

#include <algorithm>
#include <set>

#include "codegen/cpu/constant_stages.h"
#include "codegen/cpu/product_knobs.h"
#include "codegen/cpu/stage_form.h"

namespace autotune::codegen::cpu {
namespace {

// In the model's instructions: less work than this is quicker than waking a second thread.
constexpr double kWorthThreads = 12000;
constexpr double kClearlyCheaper = 0.75;

// What the op's stages have between them.
struct Traits {
  std::set<Form> forms;
  bool has_second_form = false;
  bool has_rows = false;
  bool has_several_passes = false;
  bool has_pipeline = false;
  bool has_row_blocks = false;
  bool has_moving_mask = false;
  bool has_narrow_data = false;
  bool has_16_bit_output = false;
  std::int64_t largest_table_bytes = 0;  // of what a pointwise stage reads again for other rows
  bool has_output_vectors = false;
  int widest_value_bytes = 1;
  std::int64_t largest_buffer_bytes = 0;

  void add(const Program& program, int lanes) {
    for (const Stage& stage : program.stages) {
      if (find_product(stage, program.buffers)) continue;
      const std::vector<StageForm> ranked = rank_forms(stage, program.buffers, lanes);
      const std::vector<Pass> passes = list_passes(stage);
      has_second_form |= ranked.size() > 1;
      for (const StageForm& form : ranked) {
        forms.insert(form.form);
        has_rows |= form.form == Form::Rows ? !stage.outer.empty()
                                            : form.form == Form::Pointwise && stage.outer.size() > 1;
        has_row_blocks |= form.form == Form::Rows && can_block_rows(stage);
        has_pipeline |= form.form == Form::Rows && can_pipeline(stage);
        has_several_passes |= revisits_rows(stage);
      }
      for (const ValueId id : stage.values()) {
        const IrValue& value = stage.ir[id];
        if (value.dtype != DType::Bool)
          widest_value_bytes = std::max(widest_value_bytes, byte_size(value.dtype));
        has_moving_mask |= value.kind == Kind::IsNegative && !stage.has_window && value.vars.size() > 1;
      }
      for (const ElementAccess& access : stage.accesses()) {
        const Buffer& buffer = program.buffers[access.buffer];
        has_narrow_data |= byte_size(buffer.dtype) < 4;
        has_16_bit_output |= byte_size(buffer.dtype) == 2 && buffer.role == BufferRole::Output;
        const std::int64_t bytes = (buffer.span * byte_size(buffer.dtype)).upper();
        largest_buffer_bytes = std::max(largest_buffer_bytes, bytes);
        if (passes.empty() && stage.ir.vars(access.index).size() < stage.outer.size())
          largest_table_bytes = std::max(largest_table_bytes, bytes);
      }
      for (const ElementAccess& store : passes.empty() ? stage.row_stores : stage.inner_stores) {
        has_output_vectors |= program.buffers[store.buffer].role == BufferRole::Output;
      }
    }
  }
};

// The figures that the defaults follow, at the sizes being tuned.
struct OpCost {
  double cost = 0;
  double bytes = 0;
  std::int64_t row_length = 1;     // of the dearest stage
  std::int64_t columns = 1;        // of the dearest stage that reduces columns
  std::int64_t column_length = 0;  // if it has several passes
  std::int64_t column_groups = 1;
  bool is_pointwise = false;

  OpCost(const Program& program, int lanes, const SymbolValues& sizes) {
    const auto at_sizes = [&](const Size& size) {
      return std::max<std::int64_t>(size.substitute(sizes).upper(), 1);
    };
    std::map<BufferId, std::int64_t> touched;  // a table or a sparse view is larger than what is read of it
    double dearest = -1;
    double dearest_columns = -1;
    for (const Stage& stage : program.stages) {
      const StageForm form = rank_forms(stage, program.buffers, lanes)[0];
      const double share = static_cast<double>(at_sizes(stage.points())) /
                           static_cast<double>(std::max<std::int64_t>(stage.points().upper(), 1));
      cost += form.cost * share;
      for (const ElementAccess& access : stage.accesses()) {
        const std::int64_t count =
            std::min(at_sizes(program.buffers[access.buffer].span), at_sizes(stage.points()));
        touched[access.buffer] = std::max(touched[access.buffer], count);
      }
      if (find_product(stage, program.buffers)) continue;
      const std::int64_t rows = at_sizes(stage.ir.count(stage.outer));
      const std::int64_t across = form.axis < 0 ? 1 : at_sizes(stage.ir.end(form.axis));
      const std::int64_t length = at_sizes(stage.points()) / rows;
      if (form.form == Form::Columns && form.cost * share > dearest_columns) {
        dearest_columns = form.cost * share;
        columns = across;
        column_groups = std::max<std::int64_t>(rows / across, 1);  // rows may be none
        column_length = revisits_rows(stage) ? length : 0;
      }
      if (form.cost * share <= dearest) continue;
      dearest = form.cost * share;
      is_pointwise = form.form == Form::Pointwise;
      row_length = is_pointwise ? across : length;
    }
    for (const auto& [id, count] : touched)
      bytes += static_cast<double>(count) * byte_size(program.buffers[id].dtype);
  }
};

class KnobList {
 public:
  // The default is the listed value nearest to `wanted` from below.
  void add(KnobKind kind, std::string_view name, std::vector<std::int64_t> values, std::int64_t wanted) {
    std::ranges::sort(values);
    values.erase(std::unique(values.begin(), values.end()), values.end());
    const auto above = std::ranges::upper_bound(values, wanted);
    const std::int64_t initial = above == values.begin() ? values.front() : *(above - 1);
    knobs.push_back({std::string(name), kind, std::move(values), initial});
  }
  void variant(std::string_view name, std::vector<std::int64_t> values, std::int64_t wanted) {
    add(KnobKind::Variant, name, std::move(values), wanted);
  }
  void tiling(std::string_view name, std::vector<std::int64_t> values, std::int64_t wanted) {
    add(KnobKind::Tiling, name, std::move(values), wanted);
  }

  std::vector<Knob> knobs;
};

}  // namespace

Lowerings lower_for_cpu(const Graph& graph, const CpuTarget& target, int threads) {
  LoweringOptions options{.splits = threads, .fewest_unsplit_rows = 2 * threads};
  Lowerings programs{lower(graph, options)};
  if (threads > 1 && programs.split.stages.size() > 1) {
    options.split_columns = false;
    Program unsplit = lower(graph, options);
    if (unsplit.stages.size() != programs.split.stages.size()) programs.unsplit = std::move(unsplit);
  }
  if (!programs.unsplit) programs.slices = slice_program(programs.split, target, threads);
  if (!programs.slices) mark_constant_temporaries(programs.split);
  if (programs.unsplit) mark_constant_temporaries(*programs.unsplit);
  return programs;
}

std::vector<Knob> list_knobs(const Lowerings& programs, const CpuTarget& target, int threads,
                             const SymbolValues& sizes) {
  const std::int64_t native = target.vector_bytes / 4;
  Traits traits;
  traits.add(programs.split, native);
  if (programs.unsplit) traits.add(*programs.unsplit, native);
  OpCost work(programs.split, native, sizes);
  bool splits_columns = true;
  if (programs.unsplit) {
    // Splitting reads memory better, but not if it costs the stage its other outputs, and so repeats work.
    const OpCost unsplit(*programs.unsplit, native, sizes);
    splits_columns = unsplit.cost > kClearlyCheaper * work.cost;
    if (!splits_columns) work = unsplit;
  }
  const int stage_threads = programs.slices ? 1 : threads;
  if (programs.slices) work.cost *= static_cast<double>(programs.slices->count.substitute(sizes).upper());
  const bool leaves_l1 = traits.largest_buffer_bytes >= target.l1_bytes;
  const bool leaves_l2 = work.bytes > static_cast<double>(target.l2_bytes * stage_threads);
  // The last-level cache is shared, so an op cannot count on all of it.
  const bool leaves_l3 = work.bytes >= 0.75 * static_cast<double>(target.l3_bytes);
  const bool has_row_loops = traits.forms.contains(Form::Rows) || traits.forms.contains(Form::Pointwise);

  const bool rereads_table = traits.largest_table_bytes > target.l1_bytes;

  KnobList list;
  const std::int64_t lanes = target.vector_bytes / std::min(traits.widest_value_bytes, 4);
  std::vector<std::int64_t> widths{native, lanes, traits.has_narrow_data ? 2 * native : native};
  if (native > 8) widths.push_back(native / 2);
  if (!traits.forms.empty()) {
    // Two registers of f32 make one whole register of a 16-bit output.
    const bool doubles = traits.has_16_bit_output && lanes == native;
    list.variant(kLanes, widths, doubles ? 2 * native : lanes);

    list.variant(kUnroll, {1, 2, 4, 8},
                 (target.vector_registers < 32 || traits.has_moving_mask || rereads_table ? 2 : 4) /
                     (doubles ? 2 : 1));
  }
  if (traits.has_rows) {
    const bool is_short = traits.has_row_blocks && !work.is_pointwise &&
                          work.row_length <= (traits.has_moving_mask ? 16 : 8) * native;
    list.variant(kRows, {1, 2, 4, traits.has_row_blocks ? kRowsInBlocks : 4},
                 is_short        ? kRowsInBlocks
                 : rereads_table ? 4
                                 : 1);
  }
  if (traits.has_several_passes) {
    const std::int64_t row_bytes = work.row_length * 4;
    const std::int64_t keep = row_bytes > target.l2_bytes / 2 ? 0 : row_bytes > target.l1_bytes / 2 ? 1 : 2;
    list.variant(kKeep, {0, 1, 2},
                 traits.has_moving_mask || work.column_length > 0 ? std::min<std::int64_t>(keep, 1) : keep);
  }
  if (traits.has_pipeline) list.variant(kPipeline, {0, 1, 2}, traits.has_moving_mask ? 1 : 2);
  if (traits.has_output_vectors && leaves_l1) {
    list.variant(kStream, {0, 1}, leaves_l3 ? 1 : 0);
  }
  if (traits.has_second_form) list.variant(kForm, {0, 1}, 0);
  if (traits.forms.contains(Form::Stencil)) list.variant(kStencilPoints, {1, 4, 6, 8, 12}, 8);
  if (programs.unsplit) list.variant(kSplitColumns, {0, 1}, splits_columns ? 1 : 0);
  if (traits.has_moving_mask) list.variant(kSplitMasks, {0, 1}, work.row_length >= 8 * native ? 1 : 0);

  std::vector<std::int64_t> tasks{1};
  if (threads > 1)
    tasks = {1, (threads + 3) / 4, (threads + 1) / 2, threads, 2 * threads, 4 * threads, 8 * threads};
  list.tiling(kTasks, tasks, work.cost < kWorthThreads ? 1 : threads);
  if (leaves_l1 && (has_row_loops || traits.forms.contains(Form::Columns))) {
    list.tiling(kPrefetch, {0, 256, 512, 1024, 2048, 4096, 8192}, leaves_l3 && has_row_loops ? 4096 : 0);
    if (traits.has_output_vectors) list.tiling(kPrefetchOut, {0, 512, 2048, 8192}, 0);
  }
  if (leaves_l1 && (traits.has_several_passes || traits.forms.contains(Form::Columns) ||
                    traits.forms.contains(Form::Transposed))) {
    list.tiling(kPrefetchRow, {0, 1, 2},
                leaves_l2 && ((traits.has_several_passes && work.column_length == 0) ||
                              traits.forms.contains(Form::Transposed))
                    ? 2
                    : 0);
  }
  if (traits.forms.contains(Form::Columns)) {
    const std::int64_t tiles = (stage_threads + work.column_groups - 1) / work.column_groups;
    const std::int64_t columns = tiles == 1 ? 2 * work.columns : work.columns / tiles;
    // Several passes want the tile's values, and what is kept of them, to stay in cache.
    const std::int64_t in_cache =
        work.column_length == 0
            ? 2048
            : std::clamp<std::int64_t>(target.l2_bytes / 16 / work.column_length, 64, 128);
    list.tiling(kColumns, {16, 32, 64, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 4096},
                std::min(columns, in_cache));
    list.tiling(kBlock, {4, 8, 16, 32, 64, 256}, 8);
  }
  if (traits.forms.contains(Form::Transposed)) {
    list.tiling(kTileHeight, {16, 32, 64, 128, 256, 512, 1024}, 64);
    list.tiling(kTileWidth, {16, 32, 64, 128, 256, 512}, 128);
  }
  for (Knob& knob : list_product_knobs(programs.split, target, stage_threads, sizes))
    list.knobs.push_back(std::move(knob));
  return list.knobs;
}

}  // namespace autotune::codegen::cpu
