// The state and the loops that every form of CPU stage is printed with.
#pragma once

#include <functional>

#include "codegen/cpu/schedule.h"
#include "codegen/cpu/stage_form.h"
#include "codegen/emit/value_printer.h"
#include "codegen/lower/rewrite.h"

namespace autotune::codegen::cpu {

struct Accumulation {
  std::string name;  // of the accumulators, less the number of the vector within a step
  Primitive reduction = Primitive::Sum;
  ValueId term = 0;
};

struct Prefetch {
  std::string_view knob;
  BufferId buffer = 0;
  Index index;
};

// What a loop does at each point.
struct Body {
  std::vector<ElementAccess> stores;
  std::vector<Accumulation> accumulations;
  std::vector<Prefetch> prefetches;

  std::vector<ValueId> roots() const;
  Body rewritten(Rewriter& rewriter) const;
  void append(const Body& other);
};

struct Range {
  Size begin;
  Size end;
};

struct VectorLoop {
  VarId axis = -1;
  int width = 1;
  int unroll = 1;
  // Prints one step, given the body at each of its vectors. StagePrinter::step if empty.
  std::function<void(const std::vector<Body>&)> step;
};

// The function body for one stage. It sees `tiling`, `task`, `tasks`, `status` and the buffers.
class StagePrinter {
 public:
  StagePrinter(Stage source, std::vector<Buffer>& buffers, const Schedule& schedule, SizeSpelling& sizes)
      : stage(std::move(source)),
        ir(stage.ir),
        buffers(buffers),
        schedule(schedule),
        sizes(sizes),
        print(ir, buffers, sizes, out) {}

  BufferId add_scratch(const std::string& label, DType dtype, const Size& count);
  Size knob(std::string_view name, std::int64_t least) const;
  // Prints `const i64 name = value`.
  Size define(std::string_view label, const std::string& value);
  VarId bound_var(const Size& value, const Range& range);
  // A variable's range, cut at its limit.
  Range range_of(VarId var);

  // This task's share of `count` units of work.
  Range task_share(const Size& count);

  // These open a block, which the caller closes with print.close(). They return the loop's counter.
  Size open_loop(std::string_view label, const Range& range, const Size& step = 1);
  void open_var_loop(VarId var, const Range& range);
  // Over the task's share; `end` is set to where that ends.
  Size open_task_loop(const Size& count, int step = 1, Size* end = nullptr);
  // Runs `print_body` in a block that is skipped when the range is empty, if it can be.
  void unless_empty(const Range& range, const std::function<void()>& print_body);
  // Binds the variables to the digits of `counter`, the last changing fastest.
  void bind_digits(std::span<const VarId> vars, const Size& counter);

  // A width and an unrolling that suit the axis and keep the code's size in bounds.
  VectorLoop plan_vector_loop(VarId axis, const Body& body) const;
  void vector_loop(const VectorLoop& loop, const Range& range, const Body& body);
  void step(const std::vector<Body>& vectors);
  std::string accumulated(const std::string& accumulator, Primitive reduction, ValueId term, int width);
  // Prefetches for the contiguous accesses along `axis` that are likely to miss the caches.
  std::vector<Prefetch> prefetches_for(std::string_view knob, std::span<const ElementAccess> accesses,
                                       VarId axis) const;
  std::vector<ElementAccess> loads_of(std::span<const ValueId> roots) const;

  Stage stage;
  Ir& ir;
  std::vector<Buffer>& buffers;
  const Schedule& schedule;
  SizeSpelling& sizes;
  SourceWriter out;
  ValuePrinter print;

  const TileLoop* loop = nullptr;  // that the stage is in
  std::vector<BufferId> scratch;
  Size units = 1;  // the most tasks that could have work

 private:
  void print_prefetches(const std::vector<Body>& vectors);
};

// Where conditions on `var` alone change within its range: the middle one of those places.
std::optional<Size> middle_boundary(const Ir& ir, std::span<const ValueId> values, VarId var);

void print_row_stage(StagePrinter& printer, const StageForm& form);
void print_column_stage(StagePrinter& printer, const StageForm& form);
void print_stencil_stage(StagePrinter& printer, const StageForm& form);
void print_line_stage(StagePrinter& printer, const StageForm& form);
void print_transposed_stage(StagePrinter& printer, const StageForm& form);
void print_turned_stage(StagePrinter& printer, const StageForm& form);

}  // namespace autotune::codegen::cpu
