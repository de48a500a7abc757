#include "codegen/emit/line_printer.h"

#include <fmt/format.h>

#include <cmath>

#include "codegen/lower/rewrite.h"

namespace autotune::codegen {
namespace {

ValueId log_add_exp(Ir& ir, ValueId a, ValueId b) {
  const auto apply = [&](Primitive op, std::vector<ValueId> args) {
    return ir.apply(op, DType::F64, std::move(args));
  };
  const ValueId top = apply(Primitive::Maximum, {a, b});
  // Equal infinities have no difference.
  const ValueId gap =
      apply(Primitive::Where, {ir.apply(Primitive::Eq, DType::Bool, {a, b}), ir.constant(DType::F64, 0),
                               apply(Primitive::Sub, {apply(Primitive::Minimum, {a, b}), top})});
  return apply(Primitive::Add, {top, apply(Primitive::Log1p, {apply(Primitive::Exp, {gap})})});
}

// Declares a scan's running value, and returns what it is after the element `term`.
ValueId start_scan(Stage& stage, ValuePrinter& print, SourceWriter& out, const std::string& name,
                   ValueId term) {
  Ir& ir = stage.ir;
  const Primitive op = stage.line->op;
  const DType dtype = is_float(ir[term].dtype) ? DType::F64 : ir[term].dtype;
  const double start = op == Primitive::Cumsum ? -0.0 : op == Primitive::Cumprod ? 1 : -HUGE_VAL;
  out.line("auto {} = {};", name, print.as_width(ir.constant(dtype, start), print.lanes().width));
  // It stands in as a load that depends on every loop.
  Index everywhere = Index::of(stage.line->vars[0]);
  for (const VarId var : stage.outer) everywhere = everywhere + Index::of(var);
  const ValueId so_far = ir.load(-1, dtype, everywhere, ir.truth(true));
  print.bind_value(so_far, name);
  term = ir.apply(Primitive::Convert, dtype, {term});
  return op == Primitive::Logcumsumexp ? log_add_exp(ir, so_far, term)
                                       : ir.apply(line_combiner(op), dtype, {so_far, term});
}

}  // namespace

void print_line(Stage& stage, ValuePrinter& print, SizeSpelling& sizes, SourceWriter& out) {
  Ir& ir = stage.ir;
  const Line& line = *stage.line;
  const std::string length = sizes(sizes.extent(ir.end(line.vars[0])));
  // A scatter into nothing has no element 0 for a bad index to fall on.
  print.open(fmt::format("if ({} > 0)", length));
  for (std::size_t loop = 0; loop < line.vars.size(); ++loop) {
    ElementAccess store = stage.row_stores[loop];
    const std::string running = print.fresh_name("running"), counter = print.fresh_name("i");
    const ValueId next = is_scan(line.op) ? start_scan(stage, print, out, running, store.value) : -1;
    print.open(fmt::format("AT_KEEP_LOOP for (i64 {0} = 0; {0} < {1}; ++{0})", counter,
                           sizes(sizes.extent(ir.end(line.vars[loop])))));
    print.bind_var(line.vars[loop], counter);
    if (is_scan(line.op)) {
      out.line("{} = {};", running, print.value(next));
      store.value = ir.apply(Primitive::Convert, ir[store.value].dtype, {next});
    }
    print.store({&store, 1}, false);
    print.close();
  }
  if (line.keys) {
    const ElementAccess& result = stage.row_stores[0];
    out.line(
        "at::sort_positions<{}>({}, {}, {}, {});", line.op == Primitive::ArgsortDown,
        print.address(line.keys->buffer, line.keys->index), sizes(sizes.extent(line.key_count)),
        print.address(result.buffer, Rewriter(ir).replace_var(line.vars[0], Index()).index(result.index)),
        length);
  }
  print.close();
}

}  // namespace autotune::codegen
