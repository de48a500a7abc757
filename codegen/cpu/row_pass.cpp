// One pass along a row, with its accumulators.
#include <algorithm>

#include "codegen/cpu/row_plan.h"

namespace autotune::codegen::cpu {
namespace {

// The most terms that one lane sums in its own type before they move to an f64 total.
constexpr std::int64_t kLongestChain = 256;

class PassPrinter {
 public:
  explicit PassPrinter(StagePrinter& printer) : p_(printer), ir_(printer.ir) {}

  std::vector<std::string> print(RowPass pass, const std::optional<Range>& share) {
    const VarId axis = pass.vars.back();
    VectorLoop loop = p_.plan_vector_loop(axis, pass.body);
    if (p_.schedule.target().same_bits && !pass.reductions.empty()) loop.unroll = 1;
    const std::int64_t block = kLongestChain * loop.width * loop.unroll;
    const std::span<const VarId> outer_vars(pass.vars.begin(), pass.vars.end() - 1);
    const std::int64_t steps_in_loop = ir_.end(axis).upper() / (loop.width * loop.unroll) + loop.unroll;
    const bool is_long = ir_.count(outer_vars).upper() > 2 * kLongestChain / steps_in_loop;

    std::vector<const Accumulation*> blocked;
    for (std::size_t at = 0; at < pass.reductions.size(); ++at) {
      Accumulation& accumulation = pass.body.accumulations[at];
      accumulation.name = p_.print.fresh_name(primitive_name(accumulation.reduction));
      const DType dtype = ir_[accumulation.term].dtype;
      p_.out.line("at::vec<{}, {}> {}[{}];", lane_type(dtype), loop.width, accumulation.name, loop.unroll);
      reset(accumulation, loop);
      if (is_long && accumulation.reduction == Primitive::Sum && dtype == DType::F32) {
        p_.out.line("auto {}total = at::splat<{}>(0.0);", accumulation.name, loop.width);
        blocked.push_back(&accumulation);
      }
    }

    p_.unless_empty({0, ir_.count(pass.vars)}, [&] {
      for (const VarId var : outer_vars) {
        p_.print.hoist(pass.body.roots());
        p_.open_var_loop(var, p_.range_of(var));
      }
      Range range = share ? *share : p_.range_of(axis);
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

    std::vector<std::string> vectors;
    for (const Accumulation& accumulation : pass.body.accumulations) {
      const bool has_total = std::ranges::find(blocked, &accumulation) != blocked.end();
      vectors.push_back(has_total ? fmt::format("at::convert<f32>({}total)", accumulation.name)
                                  : folded(accumulation, 0, loop.unroll));
    }
    return vectors;
  }

 private:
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
        "at::{}({}, {})", primitive_name(Ir::combiner(accumulation.reduction, ir_[accumulation.term].dtype)),
        folded(accumulation, first, count / 2), folded(accumulation, first + count / 2, count - count / 2));
  }

  StagePrinter& p_;
  Ir& ir_;
};

}  // namespace

std::vector<std::string> print_pass_loops(StagePrinter& printer, const RowPass& pass,
                                          const std::optional<Range>& share) {
  return PassPrinter(printer).print(pass, share);
}

// A true lane is -1, so the least lane says whether any is true.
std::string_view lane_reduction(const Ir& ir, const Accumulation& accumulation) {
  const IrValue& term = ir[accumulation.term];
  if (accumulation.reduction == Primitive::Amax && term.function == "maximum_number") return term.function;
  if (term.dtype != DType::Bool) return primitive_name(accumulation.reduction);
  return primitive_name(accumulation.reduction == Primitive::Amax ? Primitive::Amin : Primitive::Amax);
}

void print_pass(StagePrinter& printer, const RowPass& pass, const std::optional<Range>& share) {
  const std::vector<std::string> vectors = print_pass_loops(printer, pass, share);
  for (std::size_t at = 0; at < vectors.size(); ++at) {
    const std::string name = printer.print.fresh_name(printer.ir.label(pass.reductions[at]));
    printer.out.line("const auto {} = at::reduce_{}({});", name,
                     lane_reduction(printer.ir, pass.body.accumulations[at]), vectors[at]);
    printer.print.bind_value(pass.reductions[at], name);
  }
}

}  // namespace autotune::codegen::cpu
