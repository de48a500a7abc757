// Stages with reductions. A team of threads shares each row: neighbours in the Rows form, and threads a fixed
// distance apart in the Columns form, where neighbours have neighbouring rows instead.
#include "codegen/cuda/thread_printer.h"
#include "runtime/text/words.h"

namespace autotune::codegen::cuda {
namespace {

// The most terms that one lane sums in f32 before they move to an f64 total.
constexpr int kLongestChain = 128;
constexpr int kMostKeptElements = 64;
constexpr int kMostKeptValues = 1200;

class ReductionPrinter {
 public:
  ReductionPrinter(ThreadPrinter& printer, const Layout& layout)
      : p_(printer), ir_(printer.ir), stage_(printer.stage), is_rows_(layout.form == Form::Rows) {
    const Schedule& schedule = p_.schedule;
    outer_ = is_rows_ ? Walk{stage_.outer} : schedule.outer_walk(stage_);
    const Teams teams = schedule.teams(layout);
    members_ = teams.members;
    teams_ = teams.count;
    p_.kernel.threads = members_ * teams_;
    p_.kernel.blocks = divide_up(vector_count(ir_, outer_), teams_);
  }

  void print() {
    // Chosen before the outer variables give way to this thread's position.
    std::map<VarSet, Walk> walks;
    for (const Pass& pass : list_passes(stage_)) {
      walks[pass.vars] = p_.schedule.pass_walk(stage_, pass.vars);
      if (!is_rows_) walks[pass.vars] = {walks[pass.vars].vars};
    }
    locate_row();
    for (const Pass& pass : list_passes(stage_)) print_pass(pass, walks.at(pass.vars));

    const auto in_place = [&](const ElementAccess& store) {
      return p_.kernel.buffers[store.buffer].in_place;
    };
    if (members_ > 1 && std::ranges::any_of(stage_.row_stores, in_place)) {
      p_.out.write("at::barrier();");  // the team may still be reading what is about to be replaced
    }
    if (stage_.row_stores.empty()) return;
    p_.open("if (member == 0)");
    p_.store_at(here(), p_.at(here(), stage_.row_stores));
    p_.close();
  }

 private:
  struct Accumulator {
    std::string name;
    int width = 1;
    std::string combiner;
    bool has_total = false;
  };

  // The row's lanes and liveness, for values that are already in its terms.
  Point here() const { return {.lanes = row_.lanes, .live = row_.live}; }

  void locate_row() {
    p_.out.line("const u32 member = thread {} {};", is_rows_ ? '%' : '/', is_rows_ ? members_ : teams_);
    const Size count = vector_count(ir_, outer_);
    const std::string_view type = ThreadPrinter::counter_type(count);
    const std::string team = p_.define(type, "team",
                                       fmt::format("{}(block) * {} + thread {} {}", type, teams_,
                                                   is_rows_ ? '/' : '%', is_rows_ ? members_ : teams_));
    row_ = p_.locate(outer_, team, !count.divide_exactly(teams_), p_.anywhere());
    Rewriter moved = p_.substitution(row_);
    moved.rewrite(stage_.inner_stores);
    moved.rewrite(stage_.row_stores);
  }

  void print_pass(const Pass& pass, const Walk& walk) {
    const std::int64_t steps = steps_of(walk);
    std::vector<Accumulator> accumulators;
    for (const ValueId id : pass.reductions) {
      const IrValue& reduction = ir_[id];
      const int width = is_rows_                                   ? walk.width
                        : contains(reduction.vars, row_.lanes.var) ? row_.lanes.width
                                                                   : 1;
      const bool is_long =
          reduction.op == Primitive::Sum && reduction.dtype == DType::F32 && steps > kLongestChain;
      const Accumulator& added = accumulators.emplace_back(
          Accumulator{p_.fresh_name(primitive_name(reduction.op)), width,
                      std::string(primitive_name(Ir::combiner(reduction.op, reduction.dtype))), is_long});
      p_.out.line("auto {} = {};", added.name,
                  p_.as_width(ir_.identity(reduction.op, reduction.dtype), width));
      if (is_long) p_.out.line("auto {}total = at::splat<{}>(0.0);", added.name, width);
    }
    std::vector<Walk> parts{walk};
    if (walk.part == Part::Body) parts.push_back(walk.edges());
    std::vector<Point> kept;
    for (const Walk& part : parts) {
      if (keeps(walk) && keeps(part)) {
        std::ranges::copy(kept_points(part), std::back_inserter(kept));
      } else {
        print_loop(pass, part, accumulators);
      }
    }
    print_points(pass, kept, accumulators);
    for (std::size_t i = 0; i < accumulators.size(); ++i) combine(pass.reductions[i], accumulators[i]);
  }

  std::int64_t steps_of(const Walk& walk) const {
    return divide_up(vector_count(ir_, walk), members_).upper();
  }

  // Written out in full, passes over the same points share their values, which so stay in registers.
  bool keeps(const Walk& walk) const {
    const std::int64_t steps = steps_of(walk);
    return p_.schedule[kKeepRow] && vector_count(ir_, walk).lower() > 0 && !is_limited(ir_, walk) &&
           steps <= kMostKeptElements / (walk.width * row_.lanes.width) &&
           steps * std::ssize(stage_.values()) <= kMostKeptValues;
  }

  const std::vector<Point>& kept_points(const Walk& walk) {
    std::vector<Point>& points = kept_[{walk.vars, walk.part}];
    const std::int64_t surely = vector_count(ir_, walk).lower() / members_;
    for (auto step = std::ssize(points); step < steps_of(walk); ++step)
      points.push_back(p_.locate(walk, fmt::format("member + {}", step * members_), step >= surely, row_));
    return points;
  }

  void print_loop(const Pass& pass, const Walk& walk, const std::vector<Accumulator>& accumulators) {
    const Size most = vector_count(ir_, walk);
    const int items = p_.schedule.items(stage_, steps_of(walk));
    const std::string_view type = ThreadPrinter::counter_type(most);
    const std::string count = p_.define(type, "count", p_.count_text(walk, row_));
    const bool is_ragged = !most.divide_exactly(members_ * items) || is_limited(ir_, walk);
    const bool in_blocks = std::ranges::any_of(accumulators, &Accumulator::has_total);

    std::string begin = "member";
    std::string end = count;
    if (in_blocks) {
      begin = p_.fresh_name("start");
      p_.open(fmt::format("AT_KEEP_LOOP for ({0} {1} = member; {1} < {2}; {1} += {3})", type, begin, count,
                          members_ * kLongestChain));
      end =
          p_.define(type, "end",
                    fmt::format("at::lesser<{}>({} + {}, {})", type, begin, members_ * kLongestChain, count));
    }
    const std::string first = p_.fresh_name("first");
    p_.open(fmt::format("AT_KEEP_LOOP for ({0} {1} = {2}; {1} < {3}; {1} += {4})", type, first, begin, end,
                        members_ * items));
    std::vector<Point> points;
    points.reserve(items);
    for (int item = 0; item < items; ++item)
      points.push_back(
          p_.locate(walk, fmt::format("{} + {}", first, item * members_), is_ragged && item > 0, row_));
    print_points(pass, points, accumulators);
    p_.close();
    if (!in_blocks) return;
    for (const Accumulator& sum : accumulators) {
      if (!sum.has_total) continue;
      p_.out.line("{0}total = at::add({0}total, at::convert<f64>({0}));", sum.name);
      p_.out.line("{} = at::splat<{}>(0.0f);", sum.name, sum.width);
    }
    p_.close();
  }

  void print_points(const Pass& pass, const std::vector<Point>& points,
                    const std::vector<Accumulator>& accumulators) {
    for (const Point& point : points) p_.start_loads(p_.at(point, pass.roots(ir_)));
    for (const Point& point : points) {
      const std::vector<ValueId> terms = p_.at(point, pass.roots(ir_));
      for (std::size_t i = 0; i < accumulators.size(); ++i) accumulate(accumulators[i], terms[i], point);
      p_.store_at(point, p_.at(point, pass.stores));
    }
  }

  void accumulate(const Accumulator& into, ValueId term, const Point& point) {
    const IrValue& value = ir_[term];
    std::string next;
    if (into.combiner == "add" && stage_.contracts(term)) {
      const std::string left = p_.as_width(value.args[0], into.width);
      next = fmt::format("at::fma({}, {}, {})", left, p_.as_width(value.args[1], into.width), into.name);
    } else {
      next = fmt::format("at::{}({}, {})", into.combiner, into.name, p_.as_width(term, into.width));
    }
    // A row that is past the end is never stored, so what it accumulates does not matter.
    if (point.live != row_.live)
      next = fmt::format("at::where({}, {}, {})", p_.as_width(point.live, into.width), next, into.name);
    if (is_rows_ && !point.lanes.active.empty())
      next = fmt::format("at::where({}, {}, {})", p_.active_mask(), next, into.name);
    if (is_rows_ && point.lanes.width < into.width)  // an element of a peeled row's edge
      next = fmt::format("at::where(at::first_lanes<{}>(1), {}, {})", into.width, next, into.name);
    p_.out.line("{} = {};", into.name, next);
  }

  void combine(ValueId reduction, const Accumulator& accumulator) {
    const std::string combiner = fmt::format("AT_COMBINER({})", accumulator.combiner);
    std::string result = accumulator.name;
    if (accumulator.has_total) result = fmt::format("at::convert<f32>({}total)", result);
    if (is_rows_ && accumulator.width > 1) result = fmt::format("at::reduce_lanes({}, {})", combiner, result);
    if (members_ > 1) {
      const int stride = is_rows_ ? 1 : teams_;
      result = fmt::format("at::reduce_team<{}, {}>({}, {}, {})", members_, stride, combiner, result,
                           members_ * stride > kWarp ? next_exchange(stride) : "nullptr");
    }
    p_.bind_value(reduction, p_.define("auto", ir_.label(reduction), result));
  }

  // Reductions take turns at two places, so that each needs only one barrier.
  std::string next_exchange(int stride) {
    int element = 4;
    for (const ValueId id : stage_.reductions()) element = std::max(element, byte_size(ir_[id].dtype));
    const int bytes =
        std::max(p_.kernel.threads / kWarp, 1) * std::min(stride, kWarp) * row_.lanes.width * element;
    const int offset = exchanges_++ % 2 * bytes;
    p_.kernel.shared_bytes = std::max(p_.kernel.shared_bytes, offset + bytes);
    return fmt::format("at::shared_memory() + {}", offset);
  }

  ThreadPrinter& p_;
  Ir& ir_;
  Stage& stage_;
  bool is_rows_;
  Walk outer_;
  int members_ = 1;
  int teams_ = 1;  // in a block
  Point row_;
  std::map<std::pair<std::vector<VarId>, Part>, std::vector<Point>> kept_;
  int exchanges_ = 0;
};

}  // namespace

void print_reduction(ThreadPrinter& printer, const Layout& layout) {
  ReductionPrinter(printer, layout).print();
}

}  // namespace autotune::codegen::cuda
