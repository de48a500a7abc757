// Matrix products in tiles. The loops are the prelude's; this prints the operands and the epilogue as
// lambdas.
#include "codegen/cuda/tile_operands.h"
#include "codegen/emit/host_printer.h"
#include "runtime/text/words.h"

namespace autotune::codegen::cuda {
namespace {

class ProductPrinter : OperandPrinter {
 public:
  ProductPrinter(ThreadPrinter& printer, const Layout& layout)
      : OperandPrinter(printer, layout.half), axes_(layout.product), tiles_(printer.schedule.tiles(layout)) {}

  void print() {
    const Operand left = plan_operand(axes_.left, axes_.rows, axes_.depth);
    const Operand right = plan_operand(axes_.right, axes_.columns, axes_.depth);
    const Walk results{axes_.columns,
                       whole_width(axes_.columns.back(), accesses_of(ir_, {}, p_.stage.row_stores),
                                   half_ ? kHalvesInChunk : 4)};
    const Size rows = ir_.count(axes_.rows);
    const Size columns = ir_.count(axes_.columns);
    const Size depth = ir_.count(axes_.depth);
    const Size tiles = divide_up(rows, tiles_.rows) * divide_up(columns, tiles_.columns);
    p_.kernel.threads = tiles_.threads;
    p_.kernel.shared_bytes = tiles_.shared_bytes;
    p_.kernel.blocks = ir_.count(axes_.batch) * tiles;
    type_ = ThreadPrinter::counter_type(std::max({rows.upper(), columns.upper(), depth.upper()}));

    const std::string count = p_.define("u32", "tiles", p_.size_text(tiles));
    batch_ = p_.locate({axes_.batch}, "block / " + count, false, p_.anywhere());
    const bool is_limited =
        std::ranges::any_of(axes_.depth, [&](VarId var) { return ir_.atom(var).limit.has_value(); });
    p_.out.line("using Tiles = at::Tiles<{}, {}, {}, {}, {}, {}>;", tiles_.threads, tiles_.depth,
                !is_limited && depth.divide_exactly(tiles_.depth), shape(left, tiles_.rows),
                shape(right, tiles_.columns), results.width);
    p_.out.line("const auto place = at::place_tile<Tiles, {}>(block % {}, {}, {}, {}, {});", type_, count,
                knob_field(kGroup), p_.size_text(rows), p_.size_text(columns),
                p_.count_text({axes_.depth}, batch_));
    print_operand("left", left);
    print_operand("right", right);
    print_epilogue(results);
    if (half_) {
      p_.out.line("at::tensor_product<{}, Tiles, {}, {}, {}>(place, left, right, finish);",
                  dtype_name(*half_), tiles_.down, tiles_.across, tiles_.stages);
    } else if (widens(DType::U8, DType::I8) || widens(DType::I8, DType::U8)) {
      p_.out.line("at::byte_product<{}, Tiles, {}, {}>(place, left, right, finish);",
                  widens(DType::U8, DType::I8), tiles_.down, tiles_.across);
    } else {
      p_.out.line("at::register_product<{}, Tiles, {}, {}>(place, left, right, finish);",
                  lane_type(ir_[axes_.reduction].dtype), tiles_.down, tiles_.across);
    }
  }

 private:
  bool widens(DType left, DType right) const {
    return p_.stage.widens(axes_.left, left) && p_.stage.widens(axes_.right, right);
  }

  void print_epilogue(const Walk& columns) {
    p_.open(fmt::format("const auto finish = [&]({0} row, {0} column, at::vec<{1}, {2}> sums) AT_LAMBDA",
                        type_, lane_type(ir_[axes_.reduction].dtype), columns.width));
    const Point point = moved(moved(batch_, {axes_.rows}, "row"), columns, "column");
    p_.bind_value(p_.substitution(point).value(axes_.reduction), "sums");
    p_.store_at(point, p_.at(point, p_.stage.row_stores));
    p_.close("};");
  }

  const ProductAxes& axes_;
  ProductTiles tiles_;
};

}  // namespace

void print_product(ThreadPrinter& printer, const Layout& layout) { ProductPrinter(printer, layout).print(); }

}  // namespace autotune::codegen::cuda
