// Stages whose vectors lie along a row: pointwise loops, and reductions that keep a row in cache.
#include <algorithm>

#include "codegen/cpu/row_plan.h"

namespace autotune::codegen::cpu {
namespace {

constexpr std::int64_t kFewestRowsPerThread = 8;
constexpr std::int64_t kShareMultiple = 64;
constexpr int kMostBranches = 32;
constexpr std::int64_t kMostValuesAcrossRows = 400;

class RowPrinter {
 public:
  explicit RowPrinter(StagePrinter& printer) : p_(printer), ir_(printer.ir), stage_(printer.stage) {}

  void print() {
    sort_by_stride(stage_, stage_.outer);
    if (p_.schedule.value(kRows) == kRowsInBlocks && can_block_rows(stage_)) return print_row_blocks(p_);
    if (p_.schedule.value(kPipeline) && can_pipeline(stage_)) return print_pipelined_rows(p_);
    const int rows = rows_side_by_side();
    const bool in_groups = rows > 1 && !shares_out_row() && group_rows_that_share_loads(rows);
    const RowLayout plan = plan_row(p_, rows, false);

    if (in_groups) return print_groups(plan, rows);

    Size end = ir_.count(stage_.outer);
    const Size row = shares_out_row() ? open_shared_row_loop(rows) : p_.open_task_loop(end, rows, &end);
    if (rows == 1) {
      p_.bind_digits(stage_.outer, row);
      print_branches(plan, stage_.outer, kMostBranches);
    } else {
      // Past the last row, the last is done again.
      std::vector<RowLayout> copies;
      copies.reserve(rows);
      for (int copy = 0; copy < rows; ++copy)
        copies.push_back(at_row(p_, plan, min(row + copy, end - 1), Index(copy)));
      print_rows(copies);
    }
    p_.print.close();
  }

 private:
  int rows_side_by_side() const {
    if (stage_.sums_columns) return 1;
    for (const ValueId id : stage_.reductions()) {
      if (std::ranges::any_of(ir_[id].over, [&](VarId var) { return ir_.atom(var).limit.has_value(); }))
        return 1;
    }
    const std::int64_t room = std::min(ir_.count(stage_.outer).upper() / p_.schedule.threads(),
                                       kMostValuesAcrossRows / std::ssize(stage_.values()));
    const int wanted = p_.schedule.value(kRows, 1);
    return wanted == kRowsInBlocks ? 1 : static_cast<int>(std::clamp<std::int64_t>(room, 1, wanted));
  }

  // Rows that differ only in an axis that a load ignores share that load, so such an axis gives the rows that
  // are worked on together. It is split, and its inner part put last.
  bool group_rows_that_share_loads(int rows) {
    const std::vector<ElementAccess> accesses = stage_.accesses();
    const auto shared_loads = [&](VarId var) {
      return std::ranges::count_if(accesses, [&](const ElementAccess& access) {
        const VarSet vars = ir_.vars(access.index);
        return !contains(vars, var) && !std::ranges::includes(as_set(stage_.outer), vars);
      });
    };
    const VarId best =
        *std::ranges::max_element(stage_.outer.rbegin(), stage_.outer.rend(), {}, shared_loads);
    const auto groups = ir_.end(best).divide_exactly(rows);
    if (best == stage_.outer.back() || !groups) return false;
    const VarId group = ir_.new_var(*groups);
    const VarId member = ir_.new_var(rows);
    Rewriter rewriter(ir_);
    rewriter.replace_var(best, Index::of(group) * rows + Index::of(member));
    rewriter.rewrite(stage_.inner_stores);
    rewriter.rewrite(stage_.row_stores);
    std::ranges::replace(stage_.outer, best, group);
    stage_.outer.push_back(member);
    return true;
  }

  void print_groups(const RowLayout& plan, int rows) {
    const std::span<const VarId> group_vars(stage_.outer.begin(), stage_.outer.end() - 1);
    p_.bind_digits(group_vars, p_.open_task_loop(ir_.count(group_vars)));
    std::vector<RowLayout> copies;
    copies.reserve(rows);
    for (int copy = 0; copy < rows; ++copy) {
      copies.push_back(plan.rewritten(
          Rewriter(ir_).replace_var(plan.slot, Index(copy)).replace_var(stage_.outer.back(), Index(copy))));
    }
    print_rows(copies);
    p_.print.close();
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
  void print_branches(const RowLayout& plan, const std::vector<VarId>& vars, int budget) {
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

  void print_rows(const std::vector<RowLayout>& rows) {
    for (std::size_t pass = 0; pass < rows[0].passes.size(); ++pass) {
      RowPass together;
      for (const RowLayout& row : rows) together.append(row.passes[pass]);
      print_pass(p_, together, share_);
    }
    Body last;
    for (const RowLayout& row : rows) last.append({.stores = row.row_stores});
    p_.step({last});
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
