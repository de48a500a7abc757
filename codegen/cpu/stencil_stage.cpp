// Pools and depthwise convolutions: one reduction over a small window.
//
// The window's innermost axis is written out, and the others are loops. Where the vectors lie across that
// axis, several neighbouring windows are taken at once, so that each element is loaded once for all of them.
// Padding is never masked there: it is a branch in the loops, and folds away in the blocks at the edges.

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "codegen/cpu/stage_printer.h"

namespace autotune::codegen::cpu {
namespace {

constexpr int kDeepestBranch = 6;

class StencilPrinter {
 public:
  StencilPrinter(StagePrinter& printer, VarId axis)
      : p_(printer), ir_(printer.ir), axis_(axis), reduction_(ir_[printer.stage.reductions()[0]]) {
    const std::vector<ElementAccess> loads = p_.loads_of(reduction_.args);
    const auto reach = [&](const ElementAccess& load) {
      return std::pair(ir_.vars(load.index).size(), p_.buffers[load.buffer].span.upper());
    };
    if (!loads.empty()) window_ = std::ranges::max_element(loads, {}, reach)->index;
    looped_taps_ = by_stride(reduction_.over);
    written_tap_ = looped_taps_.back();
    looped_taps_.pop_back();
  }

  void print() {
    std::vector<VarId> vars = by_stride(p_.stage.outer);
    std::erase(vars, axis_);
    const int most_points = p_.schedule.value(kStencilPoints, 1);
    if (!vars.empty() && most_points > 1 && stride(written_tap_) > stride(axis_)) {
      const bool leaves_tasks =
          ir_.count(std::span(vars).first(vars.size() - 1)).upper() >= p_.schedule.threads();
      if (leaves_tasks) slide_ = vars.back();
      if (leaves_tasks) vars.pop_back();
    }
    p_.bind_digits(vars, p_.open_task_loop(ir_.count(vars)));
    Body point{.stores = p_.stage.row_stores};
    for (std::int64_t tap = 0; tap < *ir_.end(written_tap_).constant(); ++tap) {
      const ValueId term = Rewriter(ir_).replace_var(written_tap_, Index(tap)).value(reduction_.args[0]);
      point.accumulations.push_back({"0", reduction_.op, term});
    }
    if (slide_ < 0) {
      p_.print.open("");
      print_vectors(point, p_.plan_vector_loop(axis_, point).unroll);
      p_.print.close();
    } else {
      print_row(point, most_points);
    }
    p_.print.close();
  }

 private:
  // One that the window does not follow evenly counts as the furthest.
  std::int64_t stride(VarId var) const {
    const Size scale = window_.scale_of(var);
    return scale == 0 ? (var == axis_ ? 0 : INT64_MAX) : std::abs(scale.upper());
  }

  std::vector<VarId> by_stride(std::vector<VarId> vars) const {
    std::ranges::sort(vars, {}, [&](VarId var) { return std::pair(-stride(var), var); });
    return vars;
  }

  // The points whose windows lie clear of the padding, and the body as it is there.
  std::pair<Range, Body> interior(const Body& point) {
    const Size extent = ir_.end(slide_);
    Range range{0, extent};
    Rewriter inside(ir_);
    for (const ValueId id : ir_.cone(point.roots(), false)) {
      const IrValue& condition = ir_[id];
      const std::int64_t scale = condition.index.scale_of(slide_).constant().value_or(0);
      if (condition.kind != Kind::IsNegative || condition.index.terms.size() != 1 || scale == 0) continue;
      const Size& offset = condition.index.offset;
      const Size edge = scale > 0 ? 0 - floor_div(offset, scale) : floor_div(offset, -scale) + 1;
      const bool is_left = edge.constant() && 2 * *edge.constant() <= extent.upper();
      (is_left ? range.begin : range.end) = is_left ? max(range.begin, edge) : min(range.end, edge);
      inside.replace_value(id, ir_.truth(is_left == (scale < 0)));
    }
    return {range, point.rewritten(inside)};
  }

  void print_row(const Body& point, std::int64_t points) {
    const Size extent = ir_.end(slide_);
    const auto [inside, clear] = interior(point);
    const std::int64_t blocks = (extent.upper() + points - 1) / points;
    if (blocks == 0) return;
    if (extent.constant()) points = (extent.upper() + blocks - 1) / blocks;

    const auto is_narrow = [&](const Size& edge) {
      return edge.constant().value_or(INT64_MAX) <= 2 * points;
    };
    const bool writes_edges = extent.constant() && is_narrow(inside.begin) && is_narrow(extent - inside.end);
    const Size first =
        min(writes_edges ? floor_div(inside.begin + (points - 1), points) * points : inside.begin, extent);
    const Size end = first + floor_div(max(inside.end - first, 0), points) * points;
    const auto print_edge = [&](const Range& range) {
      if (!writes_edges) return print_blocks(point, range, 1);
      for (std::int64_t at = range.begin.upper(); at < range.end.upper(); at += points) {
        p_.print.open("");
        print_block(point, Index(at), std::min(points, range.end.upper() - at));
        p_.print.close();
      }
    };
    print_edge({0, first});
    print_blocks(clear, {first, end}, points);
    print_edge({end, extent});
  }

  void print_blocks(const Body& point, const Range& range, std::int64_t points) {
    p_.unless_empty(range, [&] {
      const Size at = p_.open_loop("point", range, points);
      print_block(point, Index::of(p_.bound_var(at, {0, ir_.end(slide_) - (points - 1)})), points);
      p_.print.close();
    });
  }

  // The terms are put in the order of their elements, so that each is needed for a moment only.
  void print_block(const Body& point, const Index& first, std::int64_t points) {
    Body block;
    std::vector<std::tuple<double, std::int64_t, ValueId>> terms;
    for (std::int64_t member = 0; member < points; ++member) {
      const Body moved = point.rewritten(Rewriter(ir_).replace_var(slide_, first + Index(member)));
      block.append({.stores = moved.stores});
      for (double tap = 0; const Accumulation& accumulation : moved.accumulations) {
        const double place = static_cast<double>(member) * static_cast<double>(stride(slide_)) +
                             tap++ * static_cast<double>(stride(written_tap_));
        terms.emplace_back(place, member, accumulation.term);
      }
    }
    std::ranges::stable_sort(terms, {}, [](const auto& term) { return std::get<0>(term); });
    for (const auto& [place, member, term] : terms)
      block.accumulations.push_back({std::to_string(member), reduction_.op, term});
    print_vectors(block, 1);
  }

  // An accumulation's name is the number of its point.
  void print_vectors(const Body& block, int unroll) {
    VectorLoop loop = p_.plan_vector_loop(axis_, block);
    loop.unroll = unroll;
    loop.step = [&](const std::vector<Body>& vectors) { print_step(vectors); };
    p_.vector_loop(loop, p_.range_of(axis_), block);
  }

  void print_step(const std::vector<Body>& vectors) {
    const int width = p_.print.lanes().width;
    const std::string prefix = p_.print.fresh_name("window");
    const std::string start = p_.print.as_width(ir_.identity(reduction_.op, reduction_.dtype), width);
    Body all;
    for (std::size_t vector = 0; vector < vectors.size(); ++vector) {
      const auto name_of = [&](const auto& point) { return fmt::format("{}_{}_{}", prefix, vector, point); };
      const std::size_t each = p_.stage.row_stores.size();
      for (std::size_t at = 0; at < vectors[vector].stores.size(); ++at) {
        if (at % each == 0) p_.out.line("auto {} = {};", name_of(at / each), start);
        const ElementAccess& store = all.stores.emplace_back(vectors[vector].stores[at]);
        for (const ValueId id : ir_.cone({&store.value, 1}, false)) {
          if (ir_[id].kind == Kind::Reduce) p_.print.bind_value(id, name_of(at / each));
        }
      }
      for (const Accumulation& one : vectors[vector].accumulations)
        all.accumulations.push_back({name_of(one.name), one.reduction, one.term});
    }
    p_.print.open("");
    for (const VarId tap : looped_taps_) p_.open_var_loop(tap, p_.range_of(tap));
    print_terms({.accumulations = all.accumulations}, 0);
    for (std::size_t open = 0; open <= looped_taps_.size(); ++open) p_.print.close();
    p_.print.store(all.stores, false);
  }

  // Branches on each condition that a looped tap decides for all lanes.
  void print_terms(const Body& body, int depth) {
    const std::vector<ValueId> values = ir_.cone(body.roots(), false);
    const auto condition = std::ranges::find_if(values, [&](ValueId id) {
      return ir_[id].kind == Kind::IsNegative && !contains(ir_[id].vars, p_.print.lanes().var) &&
             intersects(ir_[id].vars, as_set(looped_taps_));
    });
    if (condition == values.end() || depth == kDeepestBranch) {
      for (const Accumulation& one : body.accumulations)
        p_.out.line("{} = {};", one.name,
                    p_.accumulated(one.name, one.reduction, one.term, p_.print.lanes().width));
      return;
    }
    const std::string index = p_.print.index(ir_[*condition].index);
    const ValueId opposite = ir_.apply(Primitive::Not, DType::Bool, {*condition});
    for (const bool holds : {true, false}) {
      p_.print.open(holds ? fmt::format("if ({} < 0)", index) : "else");
      Rewriter known(ir_);
      known.replace_value(*condition, ir_.truth(holds)).replace_value(opposite, ir_.truth(!holds));
      print_terms(body.rewritten(known), depth + 1);
      p_.print.close();
    }
  }

  StagePrinter& p_;
  Ir& ir_;
  VarId axis_;
  const IrValue& reduction_;
  Index window_;  // of the load that the windows are cut from
  std::vector<VarId> looped_taps_;
  VarId written_tap_ = -1;
  VarId slide_ = -1;  // along which several windows are taken at once
};

}  // namespace

void print_stencil_stage(StagePrinter& printer, const StageForm& form) {
  StencilPrinter(printer, form.axis).print();
}

}  // namespace autotune::codegen::cpu
