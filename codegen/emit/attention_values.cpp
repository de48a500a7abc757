#include "codegen/emit/attention_values.h"

namespace autotune::codegen {

BlockBound bound_block(Ir& ir, const Attention& attention) {
  BlockCorners corners;
  for (const VarId var : unite(as_set(attention.rows), as_set(attention.keys)))
    corners[var] = {ir.new_var(ir.end(var)), ir.new_var(ir.end(var))};
  return {bound_mask(ir, *attention.mask, corners), corners};
}

void bind_block(ValuePrinter& print, SourceWriter& out, SizeSpelling& sizes, const Ir& ir,
                const Attention& attention, const BlockCorners& corners) {
  for (const auto& [axis, name] : {std::pair(std::span(attention.rows), "row"), {attention.keys, "key"}}) {
    for (std::size_t at = 0; at < axis.size(); ++at) {
      const std::string ends = print.fresh_name("ends");
      out.line("const auto {0} = at::{1}_digit(at::Ends{{first_{2}, last_{2}}}, {3}, {4});", ends,
               at == 0 ? "first" : "later", name, sizes(max(ir.count(axis.subspan(at + 1)), 1)),
               sizes(max(ir.end(axis[at]), 1)));
      print.bind_var(corners.at(axis[at]).first, ends + ".first");
      print.bind_var(corners.at(axis[at]).second, ends + ".last");
    }
  }
}

}  // namespace autotune::codegen
