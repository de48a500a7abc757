// Stages whose vectors lie along a row: pointwise loops, and reductions that keep a row in cache.
#include <algorithm>

#include "codegen/cpu/row_plan.h"

namespace autotune::codegen::cpu {
namespace {

// The most terms that one lane sums in its own type before they move to an f64 total.
constexpr std::int64_t kLongestChain = 256;
constexpr std::int64_t kFewestRowsPerThread = 8;
constexpr std::int64_t kShareMultiple = 64;
constexpr int kMostBranches = 32;
constexpr std::int64_t kMostValuesAcrossRows = 400;

class RowPrinter {
 public:
  explicit RowPrinter(StagePrinter& printer) : p_(printer), ir_(printer.ir), stage_(printer.stage) {}

  void print() {
    sort_by_stride(stage_, stage_.outer);
    const int rows = rows_side_by_side();
    const VarId slot = ir_.new_var(rows);
    const RowPlan plan = plan_row(p_, slot);

    Size end = ir_.count(stage_.outer);
    const Size row = shares_out_row() ? open_shared_row_loop(rows) : p_.open_task_loop(end, rows, &end);
    std::vector<RowPlan> copies;
    for (int copy = 0; copy < rows; ++copy) {
      Rewriter rewriter(ir_);
      rewriter.replace_var(slot, Index(copy));
      std::vector<VarId> vars = stage_.outer;
      if (copy > 0) {
        for (VarId& var : vars) {
          const VarId own = ir_.new_var(ir_.end(var));
          rewriter.replace_var(std::exchange(var, own), Index::of(own));
        }
      }
      // Past the last row, the last is done again.
      p_.bind_digits(vars, copy == 0 ? row : p_.define("row", p_.sizes(min(row + copy, end - 1))));
      copies.push_back(plan.rewritten(rewriter));
    }
    if (rows == 1) {
      print_branches(copies[0], stage_.outer, kMostBranches);
    } else {
      print_rows(copies);
    }
    p_.print.close();
  }

 private:
  int rows_side_by_side() const {
    for (const ValueId id : stage_.reductions()) {
      if (std::ranges::any_of(ir_[id].over, [&](VarId var) { return ir_.atom(var).limit.has_value(); }))
        return 1;
    }
    const std::int64_t room = std::min(ir_.count(stage_.outer).upper() / p_.schedule.threads(),
                                       kMostValuesAcrossRows / std::ssize(stage_.values()));
    return static_cast<int>(std::clamp<std::int64_t>(room, 1, p_.schedule.value(kRows, 1)));
  }

  // With too few rows to share evenly, and nothing to reduce, each task takes a piece of every row.
  bool shares_out_row() const {
    const std::int64_t rows = ir_.count(stage_.outer).upper();
    return stage_.inner.size() == 1 && stage_.row_stores.empty() && stage_.reductions().empty() &&
           p_.schedule.threads() > 1 && rows < kFewestRowsPerThread * p_.schedule.threads() &&
           ir_.count(stage_.inner).upper() > rows * kShareMultiple;
  }

  Size open_shared_row_loop(int rows) {
    const Size length = p_.sizes.extent(ir_.end(stage_.inner[0]));
    p_.units = floor_div(ir_.end(stage_.inner[0]) + (kShareMultiple - 1), kShareMultiple);
    const auto boundary = [&](std::string_view label, std::string_view task) {
      return p_.define(label,
                       fmt::format("at::min({0}, {1} * at::share_begin(at::ceil_div({0}, {1}), {2}, tasks))",
                                   p_.sizes(length), kShareMultiple, task));
    };
    share_ = Range{boundary("first", "task"), boundary("end", "task + 1")};
    return p_.open_loop("row", {0, ir_.count(stage_.outer)}, rows);
  }

  // Where a condition depends on one outer variable alone, each side gets its own code.
  void print_branches(const RowPlan& plan, const std::vector<VarId>& vars, int budget) {
    std::vector<ValueId> roots;
    for (const RowPass& pass : plan.passes) std::ranges::copy(pass.body.roots(), std::back_inserter(roots));
    const std::vector<ValueId> values = ir_.cone(roots, false);
    for (std::size_t at = 0; at < vars.size() && budget > 1; ++at) {
      const auto edge = middle_boundary(ir_, values, vars[at]);
      if (!edge) continue;
      const std::string name = p_.print.index(Index::of(vars[at]));
      for (const bool below : {true, false}) {
        p_.print.open(below ? fmt::format("if ({} < {})", name, p_.sizes(*edge)) : "else");
        std::vector<VarId> narrowed = vars;
        narrowed[at] =
            below ? ir_.new_var(ir_.begin(vars[at]), *edge) : ir_.new_var(*edge, ir_.end(vars[at]));
        p_.print.bind_var(narrowed[at], name);
        print_branches(plan.rewritten(Rewriter(ir_).replace_var(vars[at], Index::of(narrowed[at]))), narrowed,
                       budget / 2);
        p_.print.close();
      }
      return;
    }
    print_rows({plan});
  }

  void print_rows(const std::vector<RowPlan>& rows) {
    for (std::size_t pass = 0; pass < rows[0].passes.size(); ++pass) {
      RowPass together{rows[0].passes[pass].vars};
      for (const RowPlan& row : rows) {
        together.body.append(row.passes[pass].body);
        std::ranges::copy(row.passes[pass].reductions, std::back_inserter(together.reductions));
      }
      print_pass(together);
    }
    Body last;
    for (const RowPlan& row : rows) last.append({.stores = row.row_stores});
    p_.step({last});
  }

  void print_pass(RowPass& pass) {
    const VarId axis = pass.vars.back();
    const VectorLoop loop = p_.plan_vector_loop(axis, pass.body);
    const std::int64_t block = kLongestChain * loop.width * loop.unroll;
    const std::span<const VarId> outer_vars(pass.vars.begin(), pass.vars.end() - 1);
    const std::int64_t steps_in_loop = ir_.end(axis).upper() / (loop.width * loop.unroll) + loop.unroll;
    const bool is_long = ir_.count(outer_vars).upper() > 2 * kLongestChain / steps_in_loop;

    std::vector<const Accumulation*> blocked;
    for (std::size_t at = 0; at < pass.reductions.size(); ++at) {
      Accumulation& accumulation = pass.body.accumulations[at];
      accumulation.name = p_.print.fresh_name(op_name(accumulation.reduction));
      const DType dtype = ir_[accumulation.term].dtype;
      p_.out.line("at::vec<{}, {}> {}[{}];", lane_type(dtype), loop.width, accumulation.name, loop.unroll);
      reset(accumulation, loop);
      if (is_long && accumulation.reduction == Op::Sum && dtype == DType::F32) {
        p_.out.line("auto {}total = at::splat<{}>(0.0);", accumulation.name, loop.width);
        blocked.push_back(&accumulation);
      }
    }

    p_.unless_empty({0, ir_.count(pass.vars)}, [&] {
      for (const VarId var : outer_vars) {
        p_.print.hoist(pass.body.roots());
        p_.open_var_loop(var, p_.range_of(var));
      }
      Range range = share_ ? *share_ : p_.range_of(axis);
      const bool in_blocks = !blocked.empty() && ir_.end(axis).upper() > 2 * block;
      if (in_blocks) {
        const Size start = p_.open_loop("block", range, block);
        const bool is_even = (range.end - range.begin).divide_exactly(block).has_value();
        range = {start, is_even ? start + block : p_.define("end", p_.sizes(min(start + block, range.end)))};
      }
      p_.vector_loop(loop, range, pass.body);
      for (const Accumulation* sum : blocked) {
        p_.out.line("{}total += at::convert<f64>({});", sum->name, folded(*sum, 0, loop.unroll));
        reset(*sum, loop);
      }
      for (std::size_t open = outer_vars.size() + (in_blocks ? 1 : 0); open > 0; --open) p_.print.close();
    });

    for (std::size_t at = 0; at < pass.reductions.size(); ++at) {
      const Accumulation& accumulation = pass.body.accumulations[at];
      const std::string name = p_.print.fresh_name(ir_.label(pass.reductions[at]));
      if (std::ranges::find(blocked, &accumulation) != blocked.end()) {
        p_.out.line("const auto {} = at::convert<f32>(at::reduce_sum({}total));", name, accumulation.name);
      } else {
        p_.out.line("const auto {} = at::reduce_{}({});", name, across_lanes(accumulation),
                    folded(accumulation, 0, loop.unroll));
      }
      p_.print.bind_value(pass.reductions[at], name);
    }
  }

  void reset(const Accumulation& accumulation, const VectorLoop& loop) {
    std::string targets;
    for (int vector = 0; vector < loop.unroll; ++vector)
      targets += fmt::format("{}[{}] = ", accumulation.name, vector);
    const ValueId start = ir_.identity(accumulation.reduction, ir_[accumulation.term].dtype);
    p_.out.line("{}{};", targets, p_.print.as_width(start, loop.width));
  }

  std::string folded(const Accumulation& accumulation, int first, int count) const {
    if (count == 1) return fmt::format("{}[{}]", accumulation.name, first);
    return fmt::format(
        "at::{}({}, {})", op_name(Ir::combiner(accumulation.reduction, ir_[accumulation.term].dtype)),
        folded(accumulation, first, count / 2), folded(accumulation, first + count / 2, count - count / 2));
  }

  // A true lane is -1, so the least lane says whether any is true.
  std::string_view across_lanes(const Accumulation& accumulation) const {
    if (ir_[accumulation.term].dtype != DType::Bool) return op_name(accumulation.reduction);
    return op_name(accumulation.reduction == Op::Amax ? Op::Amin : Op::Amax);
  }

  StagePrinter& p_;
  Ir& ir_;
  Stage& stage_;
  std::optional<Range> share_;
};

}  // namespace

void print_row_stage(StagePrinter& printer, const StageForm& form) {
  Stage& stage = printer.stage;
  if (form.form == Form::Pointwise) {
    std::erase(stage.outer, form.axis);
    stage.inner = {form.axis};
    std::swap(stage.inner_stores, stage.row_stores);
  }
  RowPrinter(printer).print();
}

}  // namespace autotune::codegen::cpu
