// One loop over vectors: cut where its conditions change, unrolled, and with a masked tail.
#include <algorithm>
#include <bit>

#include "codegen/cpu/stage_printer.h"

namespace autotune::codegen::cpu {
namespace {

constexpr std::int64_t kMostValuesInStep = 320;
constexpr int kDeepestCut = 7;
// Shorter loops lose more to finding an aligned address than they gain from it.
constexpr std::int64_t kShortestAlignedStream = 256;
constexpr std::int64_t kShortestAlignedLoop = 2048;

// A condition as `var < edge`, or as its opposite.
struct Boundary {
  Index edge;
  bool true_below = true;
};

std::optional<Boundary> boundary_of(const Ir& ir, const IrValue& condition, VarId var) {
  if (condition.kind != Kind::IsNegative) return std::nullopt;
  const auto stride = ir.stride(condition.index, var);
  if (stride == Size(1)) return Boundary{Index::of(var) - condition.index, true};
  if (stride == Size(-1)) return Boundary{Index::of(var) + condition.index + Index(1), false};
  // As a window with a stride meets its padding.
  const std::int64_t step = stride.value_or(0).constant().value_or(0);
  const Size& offset = condition.index.offset;
  if (step == 0 || condition.index.terms.size() != 1 || !offset.constant()) return std::nullopt;
  return step > 0 ? Boundary{0 - floor_div(offset, step), true}
                  : Boundary{floor_div(offset, -step) + 1, false};
}

class LoopPrinter {
 public:
  LoopPrinter(StagePrinter& printer, const VectorLoop& loop) : p_(printer), ir_(printer.ir), loop_(loop) {}

  void print(VarId axis, const Range& range, const Body& body, int depth) {
    p_.unless_empty(range, [&] {
      p_.print.hoist(body.roots());
      const std::vector<ValueId> values = ir_.cone(body.roots(), false);
      // A cut moves the terms after it to other lanes.
      const bool may_cut =
          depth < kDeepestCut && !(p_.schedule.target().same_bits && !body.accumulations.empty());
      if (const auto edge = may_cut ? middle_boundary(ir_, values, axis) : std::nullopt) {
        const Size cut = min(max(*edge, range.begin), range.end);
        print_narrowed(axis, {ir_.begin(axis), *edge}, {range.begin, cut}, body, depth + 1);
        print_narrowed(axis, {*edge, ir_.end(axis)}, {cut, range.end}, body, depth + 1);
      } else if (depth > 0 || !cut_at_moving_mask(axis, range, body, values)) {
        print_uncut(axis, range, body);
      }
    });
  }

 private:
  // With a variable of the narrower range, the conditions fold away by themselves.
  void print_narrowed(VarId axis, const Range& known, const Range& range, const Body& body, int depth) {
    const VarId narrowed = ir_.new_var(known.begin, known.end);
    print(narrowed, range, body.rewritten(Rewriter(ir_).replace_var(axis, Index::of(narrowed))), depth);
  }

  // Whole steps before the edge, one step across it, and the rest after it.
  bool cut_at_moving_mask(VarId axis, const Range& range, const Body& body,
                          const std::vector<ValueId>& values) {
    if (!p_.schedule.value(kSplitMasks)) return false;
    std::optional<Index> edge;
    Rewriter below(ir_);
    Rewriter above(ir_);
    for (const ValueId id : values) {
      const auto boundary = boundary_of(ir_, ir_[id], axis);
      if (!boundary || !p_.print.are_bound(ir_.vars(boundary->edge)) || (edge && *edge != boundary->edge))
        continue;
      edge = boundary->edge;
      below.replace_value(id, ir_.truth(boundary->true_below));
      above.replace_value(id, ir_.truth(!boundary->true_below));
    }
    if (!edge) return false;
    // Cutting between whole steps, where the length allows it, leaves no part with a tail.
    const Size length = range.end - range.begin;
    const std::int64_t vectors = length.divide_exactly(loop_.width * loop_.unroll) ? loop_.unroll : 1;
    const std::int64_t step = vectors * loop_.width;
    const Size steps =
        p_.define("cut", fmt::format("u64(at::clamp({}, 0, {})) / {}", p_.print.index(*edge - range.begin),
                                     p_.sizes(length), step));
    const Size cut = range.begin + steps * step;
    print(axis, {range.begin, cut}, body.rewritten(below), kDeepestCut);
    p_.unless_empty({cut, range.end}, [&] {
      if (length.divide_exactly(step)) return print_whole(axis, cut, vectors, body);
      print_partial(axis, cut, min(range.end - cut, step), body);
    });
    print(axis, {cut + step, range.end}, body.rewritten(above), kDeepestCut);
    return true;
  }

  void print_uncut(VarId axis, const Range& range, const Body& body) {
    const std::int64_t width = loop_.width;
    const std::int64_t longest =
        std::min((range.end - range.begin).upper(), (ir_.end(axis) - ir_.begin(axis)).upper());
    const std::int64_t unroll = std::clamp<std::int64_t>(longest / width, 1, loop_.unroll);
    if (const ElementAccess* store = store_to_align(axis, body, longest))
      return print_aligned(axis, range, body, *store, unroll);

    const std::int64_t step = width * unroll;
    const auto length = (range.end - range.begin).constant();
    if (!length) {
      const std::string name = p_.print.fresh_name("j");
      p_.out.line("i64 {} = {};", name, p_.sizes(range.begin));
      if (longest >= width) print_whole_steps(axis, name, range.end, unroll, body);
      if ((range.end - range.begin).divide_exactly(step)) return;
      p_.print.open(
          fmt::format("AT_KEEP_LOOP for (; {0} < {1}; {0} += {2})", name, p_.sizes(range.end), width));
      print_partial(axis, runtime_size(name), min(range.end - runtime_size(name), width), body);
      return p_.print.close();
    }
    const std::int64_t looped = *length >= 2 * step ? *length / step * step : 0;
    if (looped > 0) {
      print_whole(axis, p_.open_loop("j", {range.begin, range.begin + looped}, step), unroll, body);
      p_.print.close();
    }
    for (std::int64_t done = looped; done < *length;) {
      const std::int64_t vectors = std::min(unroll, (*length - done) / width);
      p_.print.open("");
      if (vectors > 0) {
        print_whole(axis, range.begin + done, vectors, body);
      } else {
        print_partial(axis, range.begin + done, *length - done, body);
      }
      p_.print.close();
      done += std::max<std::int64_t>(vectors, 1) * width;
    }
  }

  // Never in a loop that sums, whose order would then depend on an address.
  const ElementAccess* store_to_align(VarId axis, const Body& body, std::int64_t length) const {
    const std::int64_t shortest = p_.schedule.value(kStream) ? kShortestAlignedStream : kShortestAlignedLoop;
    if (loop_.step || !body.accumulations.empty() || length < shortest) return nullptr;
    const auto found = std::ranges::find_if(body.stores, [&](const ElementAccess& store) {
      return p_.buffers[store.buffer].role != BufferRole::Scratch && ir_.stride(store.index, axis) == Size(1);
    });
    return found == body.stores.end() ? nullptr : &*found;
  }

  // One masked step serves for both the lanes before the first aligned address and the tail.
  void print_aligned(VarId axis, const Range& range, const Body& body, const ElementAccess& store,
                     std::int64_t unroll) {
    const std::string name = p_.print.fresh_name("j");
    const std::string end = p_.sizes(range.end);
    const Size counter = runtime_size(name);
    p_.print.open(
        fmt::format("AT_KEEP_LOOP for (i64 {0} = {1}; {0} < {2};)", name, p_.sizes(range.begin), end));
    p_.print.open("");
    p_.print.bind_var(axis, name);
    const std::string address = p_.print.address(store.buffer, store.index);
    const std::string head =
        p_.sizes(p_.define("head", fmt::format("at::lanes_to_alignment<{}>({})", loop_.width, address)));
    p_.print.open(fmt::format("if ({} == {})", head, loop_.width));
    print_whole_steps(axis, name, range.end, unroll, body);
    p_.out.line("if ({} == {}) break;", name, end);
    p_.print.close();
    const Size lanes = p_.define("lanes", fmt::format("at::min({}, {} - {})", head, end, name));
    print_partial(axis, counter, lanes, body);
    p_.out.line("{} += {};", name, p_.sizes(lanes));
    p_.print.close();
    p_.print.close();
  }

  void print_whole_steps(VarId axis, const std::string& counter, const Size& end, std::int64_t unroll,
                         const Body& body) {
    p_.print.open(fmt::format("AT_KEEP_LOOP for (; {0} + {1} <= {2}; {0} += {1})", counter,
                              unroll * loop_.width, p_.sizes(end)));
    print_whole(axis, runtime_size(counter), unroll, body);
    p_.print.close();
  }

  void print_whole(VarId axis, const Size& at, std::int64_t vectors, const Body& body) {
    print_step(axis, at, vectors, "", body);
  }

  void print_partial(VarId axis, const Size& at, const Size& lanes, const Body& body) {
    const std::string count = p_.sizes(lanes);
    const bool is_simple = count.find('(') == std::string::npos;
    print_step(axis, at, 1, is_simple ? count : p_.sizes(p_.define("lanes", count)), body);
  }

  void print_step(VarId axis, const Size& at, std::int64_t vectors, const std::string& active,
                  const Body& body) {
    const VarId first = p_.bound_var(at, {ir_.begin(axis), ir_.end(axis) - (vectors - 1) * loop_.width});
    p_.print.set_lanes({first, loop_.width, active});
    std::vector<Body> copies;
    copies.reserve(vectors);
    for (std::int64_t vector = 0; vector < vectors; ++vector) {
      copies.push_back(
          body.rewritten(Rewriter(ir_).replace_var(axis, Index::of(first) + Index(vector * loop_.width))));
    }
    if (loop_.step) {
      loop_.step(copies);
    } else {
      p_.step(copies);
    }
  }

  StagePrinter& p_;
  Ir& ir_;
  const VectorLoop& loop_;
};

}  // namespace

std::optional<Size> middle_boundary(const Ir& ir, std::span<const ValueId> values, VarId var) {
  std::vector<Size> edges;
  for (const ValueId id : values) {
    const auto boundary = boundary_of(ir, ir[id], var);
    if (boundary && boundary->edge.terms.empty()) edges.push_back(boundary->edge.offset);
  }
  if (edges.empty()) return std::nullopt;
  std::ranges::sort(edges, {}, [](const Size& edge) { return std::pair(edge.upper(), edge); });
  return edges[edges.size() / 2];
}

VectorLoop StagePrinter::plan_vector_loop(VarId axis, const Body& body) const {
  const std::int64_t extent = std::max<std::int64_t>(ir.end(axis).upper(), 1);
  const auto values = std::max<std::int64_t>(std::ssize(ir.cone(body.roots(), false)), 1);
  const std::int64_t width = std::min<std::int64_t>(schedule.lanes(), std::bit_ceil<std::uint64_t>(extent));
  const std::int64_t room = std::min(extent / width, kMostValuesInStep / values);
  return {axis, static_cast<int>(width),
          static_cast<int>(std::clamp<std::int64_t>(room, 1, schedule.value(kUnroll, 1)))};
}

void StagePrinter::vector_loop(const VectorLoop& loop, const Range& range, const Body& body) {
  LoopPrinter(*this, loop).print(loop.axis, range, body, 0);
}

}  // namespace autotune::codegen::cpu
