// Runs each pass of a row beside the previous pass of the next row.
//
// No pass then waits for the reduction just before it, which is much of a short row's time. The passes may
// also share one loop: apart, the first waits for loads, the middle ones for arithmetic and the last for
// stores, and a row takes the sum of the three; together they take the longest.
#include <algorithm>

#include "codegen/cpu/row_plan.h"

namespace autotune::codegen::cpu {
namespace {

class PipelinePrinter {
 public:
  explicit PipelinePrinter(StagePrinter& printer)
      : p_(printer),
        plan_(plan_row(printer, static_cast<int>(list_passes(printer.stage).size()), true)),
        depth_(static_cast<int>(plan_.passes.size())) {}

  // The loop runs on past the last row, so with no rows it would still divide by their sizes.
  void print() {
    p_.unless_empty({0, p_.ir.count(p_.stage.outer)}, [&] { print_loop(); });
  }

 private:
  void print_loop() {
    // Element k of a result is its value for the row that is now in pass k.
    for (const RowPass& pass : plan_.passes) {
      std::vector<std::string>& names = results_.emplace_back();
      for (const ValueId id : pass.reductions) {
        names.push_back(p_.print.fresh_name(p_.ir.label(id)));
        p_.out.line("at::vec<{}, 1> {}[{}] = {{}};", lane_type(p_.ir[id].dtype), names.back(), depth_);
      }
    }
    const Range share = p_.task_share(p_.ir.count(p_.stage.outer));
    const Size newest = p_.open_loop("newest", {share.begin, share.end + (depth_ - 1)});
    for (int pass = 0; pass < depth_; ++pass) bind_row(pass, max(newest - pass, 0));

    const auto holds_rows = [&](int first_pass, int last_pass) {
      return fmt::format("if ({} >= {} && {} < {})", p_.sizes(newest), p_.sizes(share.begin + last_pass),
                         p_.sizes(newest), p_.sizes(share.end + first_pass));
    };
    const bool fuses =
        p_.schedule.value(kPipeline) == 2 && std::ranges::all_of(plan_.passes, [&](const RowPass& pass) {
          return pass.vars == plan_.passes[0].vars;
        });
    if (fuses) print_passes(holds_rows(0, depth_ - 1), 0, depth_);
    p_.print.open(fuses ? "else" : "");
    for (int pass = 0; pass < depth_; ++pass) print_passes(holds_rows(pass, pass), pass, pass + 1);
    p_.print.close();

    for (int pass = 0; pass < depth_; ++pass) {
      for (const std::string& name : results_[pass]) {
        for (int later = depth_ - 1; later > pass; --later)
          p_.out.line("{0}[{1}] = {0}[{2}];", name, later, later - 1);
      }
    }
    p_.print.close();
  }

  void bind_row(int pass, const Size& row) {
    const VarId slot =
        p_.bound_var(p_.define("slot", fmt::format("u64({}) % {}", p_.sizes(row), depth_)), {0, depth_});
    const RowLayout& own = rows_.emplace_back(at_row(p_, plan_, row, Index::of(slot)));
    for (int earlier = 0; earlier < pass; ++earlier) {
      for (std::size_t at = 0; at < results_[earlier].size(); ++at) {
        p_.print.bind_value(own.passes[earlier].reductions[at],
                            fmt::format("{}[{}]", results_[earlier][at], pass));
      }
    }
  }

  void print_passes(const std::string& head, int first, int end) {
    p_.print.open(head);
    RowPass together;
    for (int pass = first; pass < end; ++pass) together.append(rows_[pass].passes[pass]);
    print_pass(p_, together);
    for (int pass = first; pass < end; ++pass) {
      for (std::size_t at = 0; at < results_[pass].size(); ++at) {
        p_.out.line("{}[{}] = {};", results_[pass][at], pass,
                    p_.print.value(rows_[pass].passes[pass].reductions[at]));
      }
    }
    if (end == depth_) p_.step({Body{.stores = rows_.back().row_stores}});
    p_.print.close();
  }

  StagePrinter& p_;
  RowLayout plan_;
  int depth_;
  std::vector<RowLayout> rows_;                    // the row in each pass
  std::vector<std::vector<std::string>> results_;  // of each pass's reductions
};

}  // namespace

void print_pipelined_rows(StagePrinter& printer) { PipelinePrinter(printer).print(); }

}  // namespace autotune::codegen::cpu
