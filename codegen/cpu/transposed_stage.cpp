// Pointwise stages that read along one axis and write along another. Each tile of such an input is
// transposed in registers into scratch, and the loop then reads it as it reads everything else.
#include "codegen/cpu/stage_printer.h"

namespace autotune::codegen::cpu {
namespace {

// Keeps the scratch rows of a power-of-two tile out of one another's cache sets.
constexpr std::int64_t kRowPadding = 16;

}  // namespace

void print_turned_stage(StagePrinter& p, const StageForm& form) {
  const Ir& ir = p.ir;
  std::vector<VarId> vars = p.stage.outer;
  std::erase(vars, form.axis);
  std::erase(vars, form.source_axis);
  p.bind_digits(vars, p.open_task_loop(ir.count(vars)));
  p.print.bind_var(form.axis, "i64(0)");
  p.print.bind_var(form.source_axis, "i64(0)");
  const ElementAccess& store = p.stage.row_stores[0];
  const IrValue& load = ir[store.value];
  const std::string from = p.print.address(load.buffer, load.index);
  const std::string to = p.print.address(store.buffer, store.index);
  p.out.line("at::transpose_block<{}>({}, {}, {}, {}, {}, {});", p.schedule.native_lanes(), from,
             p.sizes(*ir.stride(load.index, form.axis)), p.sizes(ir.end(form.axis)),
             p.sizes(ir.end(form.source_axis)), to, p.sizes(*ir.stride(store.index, form.source_axis)));
  p.print.close();
}

void print_transposed_stage(StagePrinter& p, const StageForm& form) {
  Ir& ir = p.ir;
  const Size height = p.knob(kTileHeight, 1);
  const Size width = p.knob(kTileWidth, 1);
  const Size pitch = width + kRowPadding;

  std::vector<VarId> vars = p.stage.outer;
  std::erase(vars, form.axis);
  std::erase(vars, form.source_axis);
  sort_by_stride(p.stage, vars);
  const VarId tile_row =
      vars.emplace_back(ir.new_var(floor_div(ir.end(form.source_axis) + height - 1, height)));
  const VarId tile_column = vars.emplace_back(ir.new_var(floor_div(ir.end(form.axis) + width - 1, width)));
  p.bind_digits(vars, p.open_task_loop(ir.count(vars)));
  const auto tile_range = [&](VarId tile, const Size& side, VarId axis) {
    const Size first = p.define("first", p.print.index(Index::of(tile) * side));
    return Range{first, p.define("end", p.sizes(min(first + side, p.sizes.extent(ir.end(axis)))))};
  };
  const Range rows = tile_range(tile_row, height, form.source_axis);
  const Range columns = tile_range(tile_column, width, form.axis);
  const Index in_tile =
      (Index::of(form.source_axis) - Index::of(p.bound_var(rows.begin, {0, ir.end(form.source_axis)}))) *
          pitch +
      Index::of(form.axis) - Index::of(p.bound_var(columns.begin, {0, ir.end(form.axis)}));

  const int side = p.schedule.native_lanes();
  Rewriter staged(ir);
  std::vector<std::string> prefetchers;
  for (const ValueId id : p.stage.values()) {
    const IrValue& load = ir[id];
    if (!is_transposable(ir, load, form, p.buffers)) continue;
    const BufferId tile = p.add_scratch("tile", load.dtype, height * pitch);
    staged.replace_value(id, ir.load(tile, load.dtype, in_tile, ir.truth(true)));

    if (p.schedule.has(kPrefetchRow)) {
      Rewriter next_tile(ir);
      next_tile.replace_var(form.axis, columns.end).replace_var(form.source_axis, rows.begin);
      const std::string corner = p.print.address(load.buffer, next_tile.index(load.index));
      p.out.line("at::TilePrefetcher {}({}, {}, {}, {});",
                 prefetchers.emplace_back(p.print.fresh_name("next")), corner,
                 p.sizes(load.index.scale_of(form.axis)), p.sizes(width), p.sizes(rows.end - rows.begin));
    }

    const Size column = p.open_loop("column", columns, side);
    p.print.bind_var(form.axis, p.sizes(column));
    const Size row = p.open_loop("row", rows, side);
    p.print.bind_var(form.source_axis, p.sizes(row));
    const std::string from = p.print.address(load.buffer, load.index);
    p.out.line("at::transpose_tile<{}>({}, {}, {}, {}, {}, {});", side, from,
               p.sizes(load.index.scale_of(form.axis)), p.sizes(min(columns.end - column, side)),
               p.sizes(min(rows.end - row, side)), p.print.address(tile, in_tile), p.sizes(pitch));
    p.print.close();
    p.print.close();
  }

  const Body body = Body{.stores = p.stage.row_stores}.rewritten(staged);
  p.open_var_loop(form.source_axis, rows);
  for (const std::string& next : prefetchers)
    p.out.line("if ({}) {}.step();", p.sizes(p.knob(kPrefetchRow, 0)), next);
  p.vector_loop(p.plan_vector_loop(form.axis, body), columns, body);
  p.print.close();
  p.print.close();
}

}  // namespace autotune::codegen::cpu
