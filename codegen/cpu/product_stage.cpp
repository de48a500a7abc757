#include "codegen/cpu/product_stage.h"

#include <algorithm>
#include <bit>

#include "codegen/cpu/lambda_printer.h"

namespace autotune::codegen::cpu {
namespace {

// Multiply-adds that take about as long as waking a thread.
constexpr std::int64_t kLeastProductsInTask = 1 << 16;

class ProductPrinter : LambdaPrinter {
 public:
  ProductPrinter(StagePrinter& printer, const ProductShape& shape, const ProductVariant& variant)
      : LambdaPrinter(printer, shape.batch),
        shape_(shape),
        variant_(variant),
        lanes_(product_lanes(shape, printer.schedule.target())) {
    if (is_dots()) {
      const int most_rows = printer.schedule.target().vector_registers >= 32 ? 6 : 3;
      const int tiles = (variant.tile.rows + most_rows - 1) / most_rows;
      variant_.tile = {(variant.tile.rows + tiles - 1) / tiles, 1};
    }
  }

  ProductSource print(int product, const std::string& name, const std::string& most_tasks,
                      HostFunction& host) {
    const std::string layout = name + "_layout";
    const std::string sizes = sizes_text();
    const auto knob = [&](std::string_view base) { return knob_field(site_knob(base, product)); };
    host.includes.insert("autotune/cpu/product_plan.h");
    host.declarations.push_back(
        fmt::format("constexpr at::ProductLayout {}{{\n    {}}};", layout, layout_fields()));
    const std::string limits = takes_whole_depth() ? knob(kProductRows)
                                                   : fmt::format("{}, {}, {} * 1024", knob(kProductRows),
                                                                 knob(kProductDepth), knob(kProductCache));
    host.fields.push_back(
        {name,
         fmt::format("at::plan_product({}, {}, {{{}}}, at::useful_tasks({}, {}, {}))", layout, sizes, limits,
                     sizes, kLeastProductsInTask * (takes_whole_depth() ? 2 : 1), most_tasks),
         "at::ProductPlan"});
    ProductSource source{.tasks = fmt::format("tiling.{}.tasks", name),
                         .scratch_bytes = fmt::format("tiling.{}.workspace_bytes()", name)};

    const std::string_view kind = shape_.is_bytes ? "bytes"
                                  : is_coded()    ? "coded"
                                  : is_winograd() ? "winograd"
                                                  : "product";
    source.needs_prepared = shape_.is_bytes || is_coded();
    is_coded() ? print_code_loaders()
               : print_loader("load_b", shape_.b.value, {shape_.columns, "column"},
                              shape_.b.along_depth && !is_winograd() && !shape_.is_bytes);
    if (source.needs_prepared || (shape_.b_is_constant && variant_.packing != Packing::None)) {
      source.prepare =
          out_.text() + fmt::format("at::prepare_{}<{}, {}>({}, task, tasks, prepared, load_b);\n", kind,
                                    layout, panel_type(), sizes);
      source.prepared_bytes = fmt::format("at::prepared_bytes({}, {})", layout, sizes);
      source.packing =
          fmt::format("{} {} {} {}\n", static_cast<int>(variant_.packing), lanes_,
                      is_coded() ? 1 : variant_.tile.vectors, shape_.is_bytes ? shape_.a_run : 0);
    }
    if (source.needs_prepared) out_ = {};
    print_a();
    print_addresses(source.needs_prepared);
    print_finish();
    out_.line("at::run_{}<{}, {}, {}>({}, tiling.{}, task, scratch, {},",
              has_code_dots() ? "code_dots" : kind, layout, lane_type(shape_.dtype), panel_type(), sizes,
              name, source.prepare.empty() ? "nullptr" : "prepared");
    out_.line("                load_a, {}c_address, finish);",
              source.needs_prepared ? "" : "load_b, b_address, ");
    source.run = out_.text();
    return source;
  }

 private:
  bool is_dots() const { return variant_.packing == Packing::None && shape_.b.along_depth; }
  bool is_winograd() const { return variant_.packing == Packing::Winograd; }
  bool is_coded() const { return variant_.packing == Packing::Codes || has_code_dots(); }
  bool has_code_dots() const { return variant_.packing == Packing::CodeDots; }
  bool takes_whole_depth() const { return shape_.is_bytes || has_code_dots(); }
  bool has_runs() const { return shape_.a_run > 0 && a_in_place(); }
  bool has_pairs() const { return variant_.packing == Packing::Pairs; }

  std::string sizes_text() const {
    if (!is_winograd()) {
      return fmt::format("at::ProductSizes{{{}, {}, {}, {}}}", extent(shape_.batch), extent(shape_.rows),
                         extent(shape_.columns), extent(shape_.depth));
    }
    const Axis& rows = shape_.rows;
    return fmt::format("at::winograd_sizes({}, {}, {}, {}, {}, {})", extent(shape_.batch),
                       extent({rows.begin(), rows.end() - 2}), extent({rows.end()[-2]}),
                       extent({rows.back()}), extent(shape_.columns), extent({shape_.depth.back()}));
  }

  // Winograd's rows are squares of four.
  std::optional<std::int64_t> known_rows() const {
    const auto rows = known_extent(shape_.rows);
    if (!rows || !is_winograd()) return rows;
    const std::int64_t height = ir_.end(shape_.rows.end()[-2]).upper(),
                       width = ir_.end(shape_.rows.back()).upper();
    return *rows / (height * width) * ((height + 1) / 2) * ((width + 1) / 2);
  }

  // What is left after the whole register tiles; -1 if that varies, and so every height must be compiled.
  std::int64_t edge_rows() const {
    const int height = variant_.tile.rows;
    if (const auto rows = known_rows()) return *rows % height;
    const TileLoop* loop = printer_.loop;
    if (!loop || !loop->most_rows || !loop->last_rows.constant()) return -1;
    const std::int64_t most = loop->most_rows->value.upper();
    const bool are_the_tiles = ir_.count(shape_.rows) == runtime_size(loop->most_rows->name, 1, most);
    return are_the_tiles && most % height == 0 ? *loop->last_rows.constant() % height : -1;
  }

  // An exact type for one of a block's parameters; void if there is nothing to keep.
  std::string_view parameter_type(const std::optional<ValueId>& parameter) const {
    if (!parameter) return "void";
    const IrValue& value = ir_[*parameter];
    const DType source = value.kind == Kind::Load ? printer_.buffers[value.buffer].dtype : DType::F32;
    return stored_type(is_float(source) ? source : DType::F32);
  }

  // What all blocks have in common, if their zero is one whole number.
  std::optional<double> common_zero() const {
    const CodedWeights& weights = *shape_.coded;
    if (!weights.zero) return 0;
    const IrValue& zero = ir_[*weights.zero];
    if (!weights.has_whole_zero || zero.kind != Kind::Constant) return std::nullopt;
    return is_float(zero.dtype) ? zero.real() : static_cast<double>(zero.integer);
  }

  std::string_view zero_type() const {
    return common_zero() ? "void" : shape_.coded->has_whole_zero ? "bf16" : "f32";
  }

  std::string code_format() const {
    const CodedWeights& weights = *shape_.coded;
    return fmt::format("at::CodeFormat<{}, {}, {}, {}, {}, {}, {}>", weights.bits, weights.block,
                       weights.least_code, common_zero().value_or(0), zero_type(),
                       parameter_type(weights.scale), parameter_type(weights.offset));
  }

  std::int64_t block_parameter_bytes() const {
    std::int64_t bytes = 0;
    for (const std::string_view type :
         {zero_type(), parameter_type(shape_.coded->scale), parameter_type(shape_.coded->offset)})
      bytes += type == "void" ? 0 : byte_size(*parse_dtype(type));
    return bytes;
  }

  std::string panel_type() const {
    if (is_coded()) return code_format();
    return std::string(variant_.packing == Packing::Narrow ? stored_type(shape_.b.exact_type)
                                                           : lane_type(shape_.dtype));
  }

  bool a_in_place() const {
    if (is_winograd() || shape_.is_bytes) return true;
    const bool takes_runs = shape_.a_run > 0 && !is_dots() && !has_pairs();
    if ((!shape_.a_row_stride && !takes_runs) || variant_.copy_rows) return false;
    return has_pairs() ? known_extent(shape_.depth).value_or(1) % 2 == 0
                       : shape_.a.exact_type == shape_.dtype;
  }

  bool outgrows_l2() const {
    double bytes = 0;
    for (const ElementAccess& access : printer_.stage.accesses()) {
      const Buffer& buffer = printer_.buffers[access.buffer];
      if (!buffer.constant) bytes += static_cast<double>(buffer.span.upper()) * byte_size(buffer.dtype);
    }
    return bytes > static_cast<double>(printer_.schedule.target().l2_bytes);
  }

  // Passing the sums to the epilogue through memory then costs more than repeating the epilogue's code.
  bool is_shallow_and_plain() const {
    constexpr std::int64_t kDeepest = 128;
    constexpr int kDearestEpilogue = 8;
    const Pass epilogue{.stores = printer_.stage.row_stores};
    return ir_.count(shape_.depth).upper() <= kDeepest && shape_.columns.size() == 1 &&
           pass_cost(ir_, epilogue, shape_.columns.back(), lanes_) <= kDearestEpilogue;
  }

  int finish_vectors() const {
    if (!all_walk_as_one(printer_.stage.row_stores, shape_.columns)) return 1;
    const auto tile_vectors = static_cast<unsigned>(variant_.tile.vectors);
    const std::int64_t columns = ir_.count(shape_.columns).upper();
    if (shape_.is_bytes)
      return columns % (4 * lanes_) == 0 || columns > 16 * lanes_ ? 4 : variant_.tile.vectors;
    if (is_winograd() || is_dots() || is_shallow_and_plain() || columns % (2 * lanes_) != 0) return 1;
    return std::min(4, 1 << std::countr_zero(tile_vectors));
  }

  std::string layout_fields() const {
    const RegisterTile& tile = variant_.tile;
    const auto columns = known_extent(shape_.columns);
    const int bytes = byte_size(shape_.dtype);
    std::string rest = has_runs() ? fmt::format(", .a_run = {}", shape_.a_run) : "";
    if (finish_vectors() > 1) rest += fmt::format(", .finish_vectors = {}", finish_vectors());
    if (variant_.widens && variant_.packing == Packing::Narrow) rest += ", .widens_panels = true";
    if (shape_.is_bytes) {
      constexpr std::string_view kDots[] = {"Widened", "Bounded", "Dotted"};
      rest +=
          fmt::format(", .byte_dot = at::ByteDot::{}",
                      kDots[static_cast<int>(variant_.packing) - static_cast<int>(Packing::WidenedBytes)]);
    } else if (is_coded()) {
      if (has_code_dots() && printer_.schedule.target().has_byte_dot)
        rest += ", .byte_dot = at::ByteDot::Dotted";
      const CodedWeights& weights = *shape_.coded;
      rest += fmt::format(", .code_block = {}, .code_block_bytes = {}", weights.block,
                          weights.block * weights.bits / 8 + block_parameter_bytes());
    }
    const std::string_view form = shape_.is_bytes                     ? "Bytes"
                                  : has_code_dots()                   ? "CodeDots"
                                  : is_winograd()                     ? "Winograd"
                                  : variant_.packing != Packing::None ? "Panels"
                                  : is_dots()                         ? "Dots"
                                                                      : "Direct";
    return fmt::format(
        ".form = at::ProductForm::{}, .lanes = {}, .tile_rows = {}, .tile_vectors = {}, .edge_rows = {},\n"
        "    .whole_panels = {}, .element_bytes = {}, .panel_bytes = {}, .pairs = {}, .a_in_place = {},\n"
        "    .a_along_depth = {}, .b_along_depth = {}, .prefetch_bytes = {}, .prefetch_rows = {},\n"
        "    .finish_in_registers = {}{}",
        form, lanes_, tile.rows, tile.vectors, edge_rows(),
        columns && *columns % (std::int64_t{lanes_} * tile.vectors) == 0, bytes,
        variant_.packing == Packing::Narrow ? 2 : bytes, has_pairs(), a_in_place(), shape_.a.along_depth,
        shape_.b.along_depth, variant_.prefetch_bytes,
        outgrows_l2() && ir_.count(shape_.rows).upper() > 2 * tile.rows, is_shallow_and_plain(), rest);
  }

  void print_loader(std::string_view name, ValueId value, const Position& side, bool along_depth) {
    LambdaPrinter::print_loader(name, value, side, shape_.depth, along_depth,
                                along_depth || &side.axis == &shape_.columns, lanes_);
  }

  void print_code_loaders() {
    const CodedWeights& weights = *shape_.coded;
    const Position columns{shape_.columns, "column"};
    print_loader("load_code", ir_.apply(Primitive::Convert, DType::I32, {weights.code}), columns, false);
    const auto print_parameter = [&](std::string_view name, const std::optional<ValueId>& value) {
      print_loader(name,
                   ir_.apply(Primitive::Convert, DType::F32, {value.value_or(ir_.constant(DType::F32, 0))}),
                   columns, false);
    };
    print_parameter("load_zero", weights.zero);
    print_parameter("load_scale", weights.scale);
    print_parameter("load_offset", weights.offset);
    out_.write("const at::CodeLoaders load_b{load_code, load_zero, load_scale, load_offset};");
  }

  void print_a() {
    const Position rows{shape_.rows, "row"};
    if (has_code_dots()) {
      const CodedWeights& coded = *shape_.coded_rows;
      print_loader("load_a_code", ir_.apply(Primitive::Convert, DType::I32, {coded.code}), rows, true);
      print_loader("load_a_scale", coded.scale.value_or(ir_.constant(DType::F32, 1)), rows, true);
      out_.write("const at::RowLoaders load_a{load_a_code, load_a_scale};");
    } else if (has_runs()) {
      print_address("load_a", main_access(shape_.a), {rows, {shape_.depth, "k"}});
    } else if (a_in_place()) {
      print_address("load_a", main_access(shape_.a), {rows});
    } else {
      print_loader("load_a", shape_.a.value, rows, shape_.a.along_depth);
    }
  }

  void print_addresses(bool is_prepared) {
    if (!is_prepared)
      print_address("b_address", main_access(shape_.b), {{shape_.columns, "column"}, {shape_.depth, "k"}});
    print_address("c_address", printer_.stage.row_stores.front(),
                  {{shape_.rows, "row"}, {shape_.columns, "column"}});
  }

  void print_finish() {
    // The sums stand in as a load that depends on every axis, so that they stay a vector under any rewriting.
    Index everywhere;
    for (const Axis* axis : {&shape_.batch, &shape_.rows, &shape_.columns}) {
      for (const VarId var : *axis) everywhere = everywhere * ir_.end(var) + Index::of(var);
    }
    const auto stand_in = static_cast<BufferId>(printer_.buffers.size());
    std::vector<ElementAccess> stores = printer_.stage.row_stores;
    Rewriter(ir_)
        .replace_value(shape_.sum, ir_.load(stand_in, shape_.dtype, everywhere, ir_.truth(true)))
        .rewrite(stores);

    open_lambda("finish", fmt::format("i64 row, i64 column, i64 count, at::vec<{}, {}> sums",
                                      lane_type(shape_.dtype), lanes_ * finish_vectors()));
    bind({shape_.batch, "batch"}, stores);
    bind({shape_.rows, "row"}, stores);
    bind_lanes({shape_.columns, "column"}, stores, true, lanes_ * finish_vectors());
    print_.bind_stand_in(Body{stores}.roots(), stand_in, "sums");
    print_.store(stores, false);
    close_lambda();
  }

  const ProductShape& shape_;
  ProductVariant variant_;
  int lanes_;
};

}  // namespace

ProductSource print_product(StagePrinter& printer, const ProductShape& shape, const ProductVariant& variant,
                            int product, const std::string& name, const std::string& most_tasks,
                            HostFunction& host) {
  return ProductPrinter(printer, shape, variant).print(product, name, most_tasks, host);
}

}  // namespace autotune::codegen::cpu
