#include "codegen/cpu/attention_stage.h"

#include <algorithm>

#include "codegen/cpu/attention_knobs.h"
#include "codegen/cpu/lambda_printer.h"

namespace autotune::codegen::cpu {
namespace {

class AttentionPrinter : LambdaPrinter {
 public:
  explicit AttentionPrinter(StagePrinter& printer)
      : LambdaPrinter(printer, printer.stage.attention->batch),
        attention_(*printer.stage.attention),
        lanes_(printer.schedule.native_lanes()),
        tile_rows_(printer.schedule.value(kAttentionTile) / 100),
        tile_vectors_(printer.schedule.value(kAttentionTile) % 100) {}

  void print(const std::string& name, HostFunction& host) {
    std::vector<std::string> dots, depths, queries, keys;
    for (const Attention::Dot& dot : attention_.dots) {
      const std::string query = print_.fresh_name("queries"), key = print_.fresh_name("keys");
      queries.push_back(
          print_operand(query, dot.query, attention_.rows, dot.depth, thin_rows() > 0 ? lanes_ : 1));
      keys.push_back(print_operand(key, dot.key, attention_.keys, dot.depth, lanes_));
      dots.push_back(fmt::format("at::Dot{{{}, {}}}", query, key));
      depths.push_back(extent(dot.depth));
    }
    std::string fields = fmt::format(".queries = {{{}}}, .keys = {{{}}}", joined(queries), joined(keys));
    if (attention_.values) {
      fields += ", .values = " +
                print_operand("values", *attention_.values, attention_.keys, attention_.columns, lanes_);
    } else {
      out_.write("const int values = 0;");
    }
    print_score();
    fields += print_mask();
    print_finish();

    const std::string layout = name + "_layout";
    const std::string sizes = fmt::format(
        "at::AttentionSizes{{{}, {}, {}, {}, {{{}}}}}", extent(attention_.batch), extent(attention_.rows),
        extent(attention_.keys), attention_.values ? extent(attention_.columns) : "0", joined(depths));
    host.includes.insert("autotune/cpu/attention_plan.h");
    host.declarations.push_back(
        fmt::format("constexpr at::AttentionLayout {}{{\n    {},\n    {}}};", layout, tile_fields(), fields));
    host.fields.push_back(
        {name,
         fmt::format("at::plan_attention({}, {}, {}, {}, {})", layout, sizes, knob_field(kAttentionRows),
                     knob_field(kAttentionKeys), knob_field(kTasks)),
         "at::AttentionPlan"});
    out_.line("at::run_attention<{}>({}, tiling.{}, task, scratch,", layout, sizes, name);
    out_.line("    at::AttentionFunctions{{{}, {}, values, score, highest, mask, finish}});", dots.front(),
              dots.back());
  }

 private:
  int tile_keys() const { return lanes_ * tile_vectors_; }

  Size row_count() const { return printer_.sizes.extent(ir_.count(attention_.rows)); }

  // 0 if there are always more rows.
  std::int64_t thin_rows() const {
    const std::int64_t most = has_thin_form(attention_) ? printer_.schedule.value(kAttentionThin) : 0;
    return row_count().lower() <= most ? most : 0;
  }

  std::string tile_fields() const {
    const Size rows = row_count();
    const auto columns = known_extent(attention_.columns);
    const auto keys = known_extent(attention_.keys);
    return fmt::format(
        ".lanes = {}, .tile_rows = {}, .tile_vectors = {}, .edge_rows = {}, .last_vectors = {},\n"
        "    .whole_tiles_of_keys = {}, .thin_rows = {}, .always_thin = {}, .dots = {}, .has_softmax = {}, "
        ".has_values = {}",
        lanes_, tile_rows_, tile_vectors_, rows.constant() ? *rows.constant() % tile_rows_ : -1,
        columns ? (*columns + tile_keys() - 1) % tile_keys() / lanes_ + 1 : tile_vectors_,
        keys && *keys % tile_keys() == 0, thin_rows(), thin_rows() > 0 && rows.upper() <= thin_rows(),
        attention_.dots.size(), attention_.has_softmax, attention_.values.has_value());
  }

  // Defines an at::Operand of this name, and returns its at::OperandLayout. In place, it is read `step`
  // elements at a time.
  std::string print_operand(const std::string& name, ValueId value, const Axis& lines, const Axis& along,
                            int step) {
    const ProductOperand operand = describe_operand(ir_, value, lines, along, printer_.buffers);
    print_loader(name + "_load", value, {lines, "line"}, along, operand.along_depth, operand.along_depth,
                 lanes_);
    print_address(name + "_address", main_access(operand), {{lines, "line"}});
    out_.line("const at::Operand {0}{{{0}_load, {0}_address}};", name);

    const auto access = main_access(operand);
    const bool is_contiguous = access && walks_as_one(ir_, access->index, along) &&
                               ir_.stride(access->index, along.back()) == Size(1);
    const bool is_in_place = is_contiguous && operand.is_plain && operand.exact_type == DType::F32 &&
                             ir_.count(along).divide_exactly(step) &&
                             walks_as_one(ir_, access->index, lines) &&
                             (lines.empty() || ir_.stride(access->index, lines.back()));
    return fmt::format("{{{}, {}, {}}}", operand.along_depth, is_in_place,
                       is_contiguous ? operand.source_bytes : 0);
  }

  // A function of a row and a register tile's keys.
  void print_along_keys(std::string_view name, ValueId value, const std::string& parameters) {
    std::vector<ElementAccess> result{{.value = value}};
    open_lambda(name, "i64 row, i64 key, i64 count" + parameters);
    bind({batch_, "batch"}, result);
    bind({attention_.rows, "row"}, result);
    bind_lanes({attention_.keys, "key"}, result, true, tile_keys());
    for (std::size_t dot = 0; dot < attention_.dots.size(); ++dot)
      print_.bind_stand_in(Body{result}.roots(), Attention::dot_buffer(dot), fmt::format("dot_{}", dot));
    out_.line("return {};", print_.as_width(result[0].value, tile_keys()));
    close_lambda();
  }

  void print_score() {
    print_along_keys("score", attention_.score,
                     fmt::format(", at::vec<f32, {0}> dot_0, at::vec<f32, {0}> dot_1", tile_keys()));
  }

  // Returns the layout's fields.
  std::string print_mask() {
    if (!attention_.mask) {
      out_.write("const int highest = 0, mask = 0;");
      return {};
    }
    const BlockBound bound = bound_block(ir_, attention_);
    open_lambda("highest", "i64 first_row, i64 last_row, i64 first_key, i64 last_key");
    bind({batch_, "batch"}, {{.value = bound.highest}});
    bind_block(print_, out_, printer_.sizes, ir_, attention_, bound.corners);
    out_.line("return {}[0];", print_.as_width(bound.highest, 1));
    close_lambda();
    print_along_keys("mask", *attention_.mask, "");
    return fmt::format(", .has_mask = true, .reads_mask = {}, .mask_follows_rows = {}", !bound.knows_all,
                       intersects(ir_[*attention_.mask].vars, as_set(attention_.rows)));
  }

  void print_finish() {
    std::vector<ElementAccess> stores = attention_.stores;
    open_lambda("finish", fmt::format("i64 row, i64 column, i64 count, at::vec<f32, {}> sums, "
                                      "at::vec<f32, 1> peak, at::vec<f32, 1> total",
                                      lanes_));
    bind({batch_, "batch"}, stores);
    bind({attention_.rows, "row"}, stores);
    if (attention_.values) bind_lanes({attention_.columns, "column"}, stores, true, lanes_);
    print_.bind_stand_in(Body{stores}.roots(), Attention::kSums, "sums");
    print_.bind_stand_in(Body{stores}.roots(), Attention::kPeak, "peak");
    print_.bind_stand_in(Body{stores}.roots(), Attention::kTotal, "total");
    print_.store(stores, false);
    close_lambda();
  }

  const Attention& attention_;
  int lanes_;
  int tile_rows_;
  int tile_vectors_;
};

}  // namespace

void print_attention(StagePrinter& printer, const std::string& name, HostFunction& host) {
  AttentionPrinter(printer).print(name, host);
}

}  // namespace autotune::codegen::cpu
