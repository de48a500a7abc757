// Matrix products in tiles. The loops are the prelude's; this prints the operands and the epilogue as
// lambdas.
#include "codegen/cuda/thread_printer.h"
#include "codegen/emit/host_printer.h"
#include "runtime/text/words.h"

namespace autotune::codegen::cuda {
namespace {

constexpr int kHalvesInChunk = 8;

struct Operand {
  ValueId value = 0;
  Walk lines;
  Walk depth;
  bool along_depth = true;

  int width() const { return std::max(lines.width, depth.width); }
};

class ProductPrinter {
 public:
  ProductPrinter(ThreadPrinter& printer, const Layout& layout)
      : p_(printer),
        ir_(printer.ir),
        axes_(layout.product),
        half_(layout.half),
        tiles_(printer.schedule.tiles(layout)) {}

  void print() {
    const Operand left = plan_operand(axes_.left, axes_.rows);
    const Operand right = plan_operand(axes_.right, axes_.columns);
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

  // A tile's vectors have no tails.
  int whole_width(VarId axis, const std::vector<ElementAccess>& accesses, int most) const {
    const auto& limit = ir_.atom(axis).limit;
    int width = std::min(most, choose_width(ir_, p_.kernel.buffers, axis, accesses, kWidestAccess));
    while (!ir_.end(axis).divide_exactly(width) || (limit && !limit->offset.divide_exactly(width)))
      width /= 2;
    return width;
  }

  Operand plan_operand(ValueId value, const std::vector<VarId>& lines) const {
    const std::vector<ElementAccess> loads = accesses_of(ir_, {value});
    const auto score = [&](VarId var) { return contiguity(ir_, p_.kernel.buffers, var, loads); };
    Operand operand{value, {lines}, {axes_.depth}, score(axes_.depth.back()) >= score(lines.back())};
    Walk& along = operand.along_depth ? operand.depth : operand.lines;
    along.width = whole_width(along.vars.back(), loads, kHalvesInChunk);
    return operand;
  }

  static std::string shape(const Operand& operand, int lines) {
    return fmt::format("at::Operand<{}, {}, {}>", lines, operand.width(), operand.along_depth);
  }

  // Adds the place along `walk` of the element that `element` counts to.
  Point moved(Point point, const Walk& walk, const std::string& element) {
    const Point found = p_.locate(
        walk, walk.width == 1 ? element : fmt::format("{} / {}", element, walk.width), false, point);
    point.position.insert(found.position.begin(), found.position.end());
    point.lanes = found.lanes;
    return point;
  }

  void print_operand(std::string_view name, const Operand& operand) {
    p_.open(fmt::format("const auto {0} = [&]({1} line, {1} k{2}) AT_LAMBDA", name, type_,
                        half_ ? fmt::format(", {}* to, bool live", dtype_name(*half_)) : ""));
    const Point point = moved(moved(batch_, operand.lines, "line"), operand.depth, "k");
    const ValueId value = p_.at(point, std::vector{operand.value})[0];
    if (!half_) {
      p_.out.line("return {};", p_.as_width(value, operand.width()));
      return p_.close("};");
    }
    if (const IrValue& load = ir_[value]; is_plain_chunk(load)) {
      p_.open("if constexpr (kWide)");
      p_.out.line("return at::copy_async(to, {}, live);", p_.address(load.buffer, load.index));
      p_.close();
    }
    p_.out.line("at::place_vector(to, {}, live);", p_.as_width(value, operand.width()));
    p_.close("};");
  }

  bool is_plain_chunk(const IrValue& load) {
    return load.kind == Kind::Load && p_.kernel.buffers[load.buffer].dtype == half_ &&
           ir_.known_truth(load.args[0]) == true && p_.lanes().width == kHalvesInChunk &&
           ir_.stride(load.index, p_.lanes().var) == Size(1) &&
           p_.alignment(load.buffer, load.index, kHalvesInChunk) == kHalvesInChunk;
  }

  void print_epilogue(const Walk& columns) {
    p_.open(fmt::format("const auto finish = [&]({0} row, {0} column, at::vec<{1}, {2}> sums) AT_LAMBDA",
                        type_, lane_type(ir_[axes_.reduction].dtype), columns.width));
    const Point point = moved(moved(batch_, {axes_.rows}, "row"), columns, "column");
    p_.bind_value(p_.substitution(point).value(axes_.reduction), "sums");
    p_.store_at(point, p_.at(point, p_.stage.row_stores));
    p_.close("};");
  }

  ThreadPrinter& p_;
  Ir& ir_;
  const ProductAxes& axes_;
  std::optional<DType> half_;
  ProductTiles tiles_;
  std::string_view type_;
  Point batch_;
};

}  // namespace

void print_product(ThreadPrinter& printer, const Layout& layout) { ProductPrinter(printer, layout).print(); }

}  // namespace autotune::codegen::cuda
