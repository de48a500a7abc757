// Short rows, a vector's worth at a time.
//
// Each pass goes through all of a block's rows before the next starts. The rows' reductions across lanes are
// then done together, for a third of the shuffles, and leave a vector with a lane for each row, so that what
// is computed once a row is vectorised too.
#include <algorithm>

#include "codegen/cpu/row_plan.h"

namespace autotune::codegen::cpu {
namespace {

class BlockPrinter {
 public:
  explicit BlockPrinter(StagePrinter& printer)
      : p_(printer),
        ir_(printer.ir),
        axis_(printer.stage.outer.back()),
        size_(printer.schedule.native_lanes()) {}

  void print() {
    const RowLayout plan = plan_row(p_, size_, false);
    std::vector<VarId> vars = p_.stage.outer;
    vars.back() = ir_.new_var(floor_div(ir_.end(axis_) + (size_ - 1), size_));
    p_.bind_digits(vars, p_.open_task_loop(ir_.count(vars)));
    const Size first = p_.define("first", p_.print.index(Index::of(vars.back()) * size_));
    const bool is_even = ir_.end(axis_).divide_exactly(size_).has_value();
    const Size count =
        is_even ? Size(size_) : p_.define("rows", p_.sizes(min(ir_.end(axis_) - first, size_)));
    rows_ = {first, first + count};
    first_ = p_.bound_var(first, {0, ir_.end(axis_)});

    p_.print.bind_var(axis_, p_.sizes(first));
    p_.print.set_lanes({axis_, size_, is_even ? "" : p_.sizes(count)});
    for (const RowPass& pass : plan.passes) print_pass_of_block(pass, plan.slot);
    p_.print.store(plan.row_stores, false);
    p_.print.close();
  }

 private:
  void print_pass_of_block(const RowPass& pass, VarId slot) {
    const VarId row = ir_.new_var(ir_.end(axis_));
    const Index in_block = Index::of(row) - Index::of(first_);
    Rewriter at_row(ir_);
    at_row.replace_var(axis_, Index::of(row)).replace_var(slot, in_block);
    for (const ValueId id : row_results_in(pass)) {
      const BufferId buffer = p_.add_scratch(ir_.label(id), ir_[id].dtype, size_);
      p_.buffers[buffer].padded = true;
      const ElementAccess store{buffer, Index::of(axis_) - Index::of(first_), id};
      p_.print.store({&store, 1}, false);
      at_row.replace_value(id, ir_.load(buffer, ir_[id].dtype, in_block, ir_.truth(true)));
    }
    const RowPass own{pass.vars, pass.reductions, pass.body.rewritten(at_row)};

    const int width = p_.plan_vector_loop(own.vars.back(), own.body).width;
    std::vector<std::string> partials;
    for (const ValueId id : pass.reductions) {
      p_.out.line("at::vec<{}, {}> {}[{}];", lane_type(ir_[id].dtype), width,
                  partials.emplace_back(p_.print.fresh_name("partials")), size_);
    }
    p_.open_var_loop(row, rows_);
    p_.print.set_lanes({});
    const std::vector<std::string> vectors = print_pass_loops(p_, own);
    for (std::size_t at = 0; at < vectors.size(); ++at) {
      p_.out.line("{}[{}] = {};", partials[at], p_.print.index(in_block), vectors[at]);
    }
    p_.print.close();

    for (std::size_t at = 0; at < vectors.size(); ++at) {
      const std::string name = p_.print.fresh_name(ir_.label(pass.reductions[at]));
      p_.out.line("const auto {} = at::reduce_rows<at::Across::{}>({}, {});", name,
                  lane_reduction(ir_, pass.body.accumulations[at]), partials[at],
                  p_.sizes(rows_.end - rows_.begin));
      p_.print.bind_value(pass.reductions[at], name);
    }
  }

  // The last values before the pass's own work that follow from earlier reductions.
  std::set<ValueId> row_results_in(const RowPass& pass) const {
    const VarSet outer = as_set(p_.stage.outer);
    const std::vector<ValueId> roots = pass.body.roots();
    std::set<ValueId> row_results;
    std::set<ValueId> used;
    for (const ValueId id : ir_.cone(roots, false)) {
      const bool is_per_row = std::ranges::includes(outer, ir_[id].vars);
      if (ir_[id].kind == Kind::Reduce) row_results.insert(id);
      for (const ValueId operand : ir_[id].kind == Kind::Reduce ? std::vector<ValueId>() : ir_.operands(id)) {
        if (row_results.contains(operand)) is_per_row ? row_results.insert(id) : used.insert(operand);
      }
      if (row_results.contains(id) && contains(roots, id)) used.insert(id);
    }
    return used;
  }

  StagePrinter& p_;
  Ir& ir_;
  VarId axis_;
  int size_;
  Range rows_;
  VarId first_ = -1;
};

}  // namespace

void print_row_blocks(StagePrinter& printer) { BlockPrinter(printer).print(); }

}  // namespace autotune::codegen::cpu
