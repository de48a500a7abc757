// Attention on the tensor cores. The loops are the prelude's; this prints the operands, the score and the
// epilogue as lambdas.
#include "codegen/cuda/tile_operands.h"
#include "codegen/emit/attention_values.h"

namespace autotune::codegen::cuda {
namespace {

class AttentionPrinter : OperandPrinter {
 public:
  AttentionPrinter(ThreadPrinter& printer, const Layout& layout)
      : OperandPrinter(printer, layout.half),
        attention_(*printer.stage.attention),
        tiles_(printer.schedule.attention_tiles(layout)) {}

  void print() {
    const Attention::Dot& dot = attention_.dots.front();
    const Operand queries = plan_operand(dot.query, attention_.rows, dot.depth);
    const Operand keys = plan_operand(dot.key, attention_.keys, dot.depth);
    const Operand values = plan_operand(*attention_.values, attention_.columns, attention_.keys);
    const Walk results{attention_.columns, whole_width(attention_.columns.back(), p_.stage.row_stores, 2)};
    const Size rows = ir_.count(attention_.rows), key_count = ir_.count(attention_.keys);
    const Size tiles = divide_up(rows, tiles_.rows);
    p_.kernel.threads = tiles_.threads();
    p_.kernel.shared_bytes = tiles_.shared_bytes();
    p_.kernel.blocks = ir_.count(attention_.batch) * tiles;
    type_ = ThreadPrinter::counter_type(std::max(rows.upper(), key_count.upper()));

    const std::string count = p_.define("u32", "tiles", p_.size_text(tiles));
    batch_ = p_.locate({attention_.batch}, "block / " + count, false, p_.anywhere());
    p_.out.line("using Scores = at::Tiles<{}, {}, {}, {}, {}, 1>;", tiles_.threads(), tiles_.depth,
                ir_.count(dot.depth) == tiles_.depth, shape(queries, tiles_.rows), shape(keys, tiles_.keys));
    p_.out.line("using Sums = at::Tiles<{}, {}, {}, void, {}, {}>;", tiles_.threads(), tiles_.keys,
                key_count.divide_exactly(tiles_.keys).has_value(), shape(values, tiles_.columns),
                results.width);
    // The last rows come first, since a causal mask leaves them the most to do.
    p_.out.line(
        "const at::AttentionPlace<{0}> place{{{{{0}({1} - 1 - block % {1}) * {2}, {0}({3})}}, {0}({4}), {5}, "
        "{6}}};",
        type_, count, tiles_.rows, p_.size_text(rows), p_.size_text(key_count), ir_.count(dot.depth).upper(),
        ir_.count(attention_.columns).upper());
    print_operand("queries", queries);
    print_operand("keys", keys);
    print_operand("values", values);
    print_score();
    print_highest();
    print_finish(results);
    p_.out.line(
        "at::tensor_attention<{}, Scores, Sums>(place, queries, keys, values, score, highest, finish);",
        dtype_name(*half_));
  }

 private:
  Point at_row() { return moved(batch_, {attention_.rows}, "row"); }

  void print_score() {
    p_.open(fmt::format("const auto score = [&]({0} row, {0} key, at::vec<f32, 1> dot) AT_LAMBDA", type_));
    const std::vector<ValueId> score =
        p_.at(moved(at_row(), {attention_.keys}, "key"), std::vector{attention_.score});
    p_.bind_stand_in(score, Attention::dot_buffer(0), "dot");
    p_.out.line("return {};", p_.as_width(score[0], 1));
    p_.close("};");
  }

  void print_highest() {
    p_.open("const auto highest = [&](i64 first_row, i64 last_row, i64 first_key, i64 last_key) AT_LAMBDA");
    ValueId highest = ir_.constant(DType::F32, 0);
    if (attention_.mask) {
      const BlockBound bound = bound_block(ir_, attention_);
      bind_block(p_, p_.out, p_.sizes, ir_, attention_, bound.corners);
      highest = p_.at(batch_, std::vector{bound.highest})[0];
    }
    p_.out.line("return {}[0];", p_.as_width(highest, 1));
    p_.close("};");
  }

  void print_finish(const Walk& columns) {
    p_.open(fmt::format(
        "const auto finish = [&]({0} row, {0} column, at::vec<f32, {1}> sums, at::vec<f32, 1> peak, "
        "at::vec<f32, 1> total) AT_LAMBDA",
        type_, columns.width));
    const Point point = moved(at_row(), columns, "column");
    const std::vector<ElementAccess> stores = p_.at(point, attention_.stores);
    p_.bind_stand_in(values_of(stores), Attention::kSums, "sums");
    p_.bind_stand_in(values_of(stores), Attention::kPeak, "peak");
    p_.bind_stand_in(values_of(stores), Attention::kTotal, "total");
    p_.store_at(point, stores);
    p_.close("};");
  }

  const Attention& attention_;
  AttentionTiles tiles_;
};

}  // namespace

void print_attention(ThreadPrinter& printer, const Layout& layout) {
  AttentionPrinter(printer, layout).print();
}

}  // namespace autotune::codegen::cuda
