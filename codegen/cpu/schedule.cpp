// Which knobs an op has, and their analytic defaults.
#include "codegen/cpu/schedule.h"

#include <algorithm>
#include <set>

#include "codegen/cpu/attention_knobs.h"
#include "codegen/cpu/choices.h"
#include "codegen/cpu/nest_cost.h"
#include "codegen/cpu/product_knobs.h"
#include "codegen/cpu/same_bits.h"
#include "codegen/cpu/stage_form.h"

namespace autotune::codegen::cpu {
namespace {

constexpr std::int64_t kNarrowestTile = 16;  // of columns
// In the model's instructions: less work than this is quicker than waking a second thread.
constexpr double kWorthThreads = 12000;

// What the op's stages have between them.
struct Traits {
  std::set<Form> forms;
  bool has_turns = false;     // short rows, with a lane for each
  bool sums_columns = false;  // its loops have so many streams that a pipeline would crowd L1
  bool has_rows = false;
  bool has_several_passes = false;
  bool has_pipeline = false;
  bool has_row_blocks = false;
  bool has_moving_mask = false;
  bool has_long_chains = false;  // of instructions that wait for one another
  bool has_narrow_data = false;
  bool has_16_bit_output = false;
  std::int64_t largest_table_bytes = 0;  // of what a pointwise stage reads again for other rows
  bool has_output_vectors = false;
  int widest_value_bytes = 1;
  std::int64_t largest_buffer_bytes = 0;

  explicit Traits(const Nest& nest) {
    const Program& program = nest.program;
    for (std::size_t at = 0; at < program.stages.size(); ++at) {
      const Stage& stage = program.stages[at];
      const Form form = nest.forms[at].form;
      if (stage.attention || find_product(stage, program.buffers) || form == Form::Turned) continue;
      const std::vector<Pass> passes = list_passes(stage);
      forms.insert(form);
      sums_columns |= stage.sums_columns;
      has_turns |= form == Form::Columns && at > 0 && nest.forms[at - 1].form == Form::Turned;
      has_rows |=
          form == Form::Rows ? !stage.outer.empty() : form == Form::Pointwise && stage.outer.size() > 1;
      has_row_blocks |= form == Form::Rows && can_block_rows(stage);
      has_pipeline |= form == Form::Rows && can_pipeline(stage);
      has_several_passes |= revisits_rows(stage);
      for (const ValueId id : stage.values()) {
        const IrValue& value = stage.ir[id];
        if (value.dtype != DType::Bool)
          widest_value_bytes = std::max(widest_value_bytes, byte_size(value.dtype));
        has_long_chains |=
            value.kind == Kind::Apply &&
            (value.op == Primitive::Erf || value.op == Primitive::Tanh || value.op == Primitive::Sigmoid);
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
  int column_threads = 1;
  bool is_pointwise = false;

  OpCost(const Nest& nest, int threads, const SymbolValues& sizes) {
    const Program& program = nest.program;
    double dearest = -1;
    double dearest_columns = -1;
    for (std::size_t at = 0; at < program.stages.size(); ++at) {
      const Stage& stage = program.stages[at];
      const StageForm& form = nest.forms[at];
      const double own =
          stage_cost(stage, form, sizes) * static_cast<double>(typical_size(nest.runs_of(at), sizes));
      cost += own;
      if (stage.attention || find_product(stage, program.buffers) || form.form == Form::Turned) continue;
      const std::int64_t rows = typical_size(stage.ir.count(stage.outer), sizes);
      const std::int64_t across = form.axis < 0 ? 1 : typical_size(stage.ir.end(form.axis), sizes);
      const std::int64_t length = typical_size(stage.points(), sizes) / rows;
      if (form.form == Form::Columns && own > dearest_columns) {
        dearest_columns = own;
        columns = across;
        column_groups = std::max<std::int64_t>(rows / across, 1);  // rows may be none
        column_length = revisits_rows(stage) ? length : 0;
        column_threads = nest.loop_of(at) ? 1 : threads;
      }
      if (own <= dearest || (form.form == Form::Columns && dearest >= 0)) continue;
      dearest = form.form == Form::Columns ? 0 : own;
      is_pointwise = form.form == Form::Pointwise;
      row_length = is_pointwise ? across : length;
    }
    for (const auto& [id, count] : touched_bytes(nest, sizes)) bytes += count;
  }
};

class KnobList {
 public:
  // The default is the listed value nearest to `wanted` from below.
  void add(KnobKind kind, std::string_view name, std::vector<std::int64_t> values, std::int64_t wanted) {
    std::ranges::sort(values);
    const auto above = std::ranges::upper_bound(values, wanted);
    const std::int64_t initial = above == values.begin() ? values.front() : *(above - 1);
    knobs.push_back(make_knob(std::string(name), kind, std::move(values), initial));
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

std::vector<Knob> list_knobs(const Nest& nest, const CpuTarget& target, int threads,
                             const SymbolValues& sizes) {
  const std::int64_t native = target.vector_bytes / 4;
  const Traits traits(nest);
  const OpCost work(nest, threads, sizes);
  const bool leaves_l1 = traits.largest_buffer_bytes >= target.l1_bytes;
  const bool leaves_l2 = work.bytes > static_cast<double>(target.l2_bytes * threads);
  // The last-level cache is shared, so an op cannot count on all of it.
  const bool leaves_l3 = work.bytes >= 0.75 * static_cast<double>(target.l3_bytes);
  const bool has_long_columns = work.column_length * 4 * kNarrowestTile > target.l2_bytes / 2;
  const bool has_row_loops = traits.forms.contains(Form::Rows) || traits.forms.contains(Form::Pointwise);

  const bool rereads_table = traits.largest_table_bytes > target.l1_bytes;

  KnobList list;
  const std::int64_t lanes = target.vector_bytes / std::min(traits.widest_value_bytes, 4);
  std::vector<std::int64_t> widths{native, lanes,
                                   traits.has_narrow_data || native <= 8 ? 2 * native : native};
  if (native > 8) widths.push_back(native / 2);
  if (!traits.forms.empty()) {
    // Two registers of f32 make one whole register of a 16-bit output, and two of AVX2 a whole cache line.
    const bool only_columns = traits.forms == std::set{Form::Columns};
    const bool is_long = (only_columns ? work.columns : work.row_length) >= 8 * native;
    const bool takes_lines = native == 8 && is_long && !traits.forms.contains(Form::Stencil) &&
                             !traits.forms.contains(Form::Lines) && !traits.forms.contains(Form::Transposed);
    const bool doubles = (traits.has_16_bit_output || takes_lines) && lanes == native;
    list.variant(kLanes, widths, doubles ? 2 * native : lanes);

    const bool is_roomy =
        target.vector_registers >= 32 || traits.has_turns || only_columns || traits.has_long_chains;
    list.variant(kUnroll, {1, 2, 4, 8},
                 (is_roomy && !traits.has_moving_mask && !rereads_table ? 4 : 2) / (doubles ? 2 : 1));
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
    const bool is_too_long = row_bytes > target.l3_bytes / 8 || has_long_columns;
    const std::int64_t keep = is_too_long ? 0 : row_bytes > target.l1_bytes / 2 ? 1 : 2;
    list.variant(kKeep, {0, 1, 2},
                 traits.has_moving_mask || work.column_length > 0 ? std::min<std::int64_t>(keep, 1) : keep);
  }
  if (traits.has_pipeline)
    list.variant(kPipeline, {0, 1, 2},
                 traits.sums_columns && traits.has_several_passes ? 0
                 : traits.has_moving_mask                         ? 1
                                                                  : 2);
  if (traits.has_output_vectors && leaves_l1) {
    list.variant(kStream, {0, 1}, leaves_l3 ? 1 : 0);
  }
  if (traits.forms.contains(Form::Stencil)) list.variant(kStencilPoints, {1, 4, 6, 8, 12}, 8);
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
    const bool waits_between_runs = (traits.has_several_passes && work.column_length == 0) ||
                                    traits.forms.contains(Form::Transposed) ||
                                    (leaves_l3 && traits.forms.contains(Form::Columns));
    list.tiling(kPrefetchRow, {0, 1, 2}, leaves_l2 && waits_between_runs ? 2 : 0);
  }
  if (traits.forms.contains(Form::Columns)) {
    const std::int64_t tiles = (work.column_threads + work.column_groups - 1) / work.column_groups;
    const std::int64_t columns = tiles == 1 ? 2 * work.columns : work.columns / tiles;
    // Several passes want the tile's values, and what is kept of them, to stay in cache.
    const std::int64_t in_cache =
        work.column_length == 0 || has_long_columns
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
  for (Knob& knob : list_product_knobs(nest, target, threads, sizes)) list.knobs.push_back(std::move(knob));
  for (Knob& knob : list_attention_knobs(nest.program, target, sizes)) list.knobs.push_back(std::move(knob));
  if (target.same_bits) keep_to_same_bits(list.knobs, nest.program);
  return list.knobs;
}

}  // namespace autotune::codegen::cpu
