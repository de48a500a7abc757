// Scans, scatters and sorts: a task takes whole lines.

#include <algorithm>
#include <bit>

#include "codegen/cpu/stage_printer.h"
#include "codegen/emit/line_printer.h"

namespace autotune::codegen::cpu {

void print_line_stage(StagePrinter& p, const StageForm& form) {
  std::vector<VarId> vars = p.stage.outer;
  if (form.axis < 0) {
    p.bind_digits(vars, p.open_task_loop(p.ir.count(vars)));
  } else {
    // Walking down a column should use the whole of each cache line that it loads.
    const Size extent = p.ir.end(form.axis);
    const auto width = static_cast<int>(
        std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(extent.upper(), 1, 2 * p.schedule.lanes())));
    vars.back() = p.ir.new_var(floor_div(extent + (width - 1), width));
    p.bind_digits(vars, p.open_task_loop(p.ir.count(vars)));
    const Size first = p.define("first", p.print.index(Index::of(vars.back()) * width));
    p.print.bind_var(form.axis, p.sizes(first));
    const bool has_tail = !extent.divide_exactly(width);
    p.print.set_lanes(
        {form.axis, width,
         has_tail ? p.sizes(p.define("lanes", p.sizes(min(p.sizes.extent(extent) - first, width)))) : ""});
  }
  print_line(p.stage, p.print, p.sizes, p.out);
  p.print.close();
}

}  // namespace autotune::codegen::cpu
