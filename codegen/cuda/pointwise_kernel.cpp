// Stages with nothing to reduce.
#include "codegen/cuda/thread_printer.h"
#include "codegen/emit/line_printer.h"

namespace autotune::codegen::cuda {
namespace {

constexpr int kSmallestTile = 16;

// Loads for every point first, and only then computes and stores.
void print_points(ThreadPrinter& p, const std::vector<Point>& points,
                  const std::vector<ElementAccess>& stores) {
  std::vector<std::vector<ElementAccess>> copies;
  for (const Point& point : points) p.start_loads(values_of(copies.emplace_back(p.at(point, stores))));
  for (std::size_t i = 0; i < points.size(); ++i) p.store_at(points[i], copies[i]);
}

// Gives each thread `items` of the walk's points, and returns how many blocks that takes.
Size print_blocks(ThreadPrinter& p, const Walk& walk, int items, const std::string& block) {
  const Size count = vector_count(p.ir, walk);
  const int threads = p.kernel.threads;
  const std::string_view type = ThreadPrinter::counter_type(count);
  const std::string first =
      p.define(type, "first", fmt::format("{}({}) * {} + thread", type, block, threads * items));
  const bool is_ragged = !count.divide_exactly(threads * items) || is_limited(p.ir, walk);
  std::vector<Point> points;
  points.reserve(items);
  for (int item = 0; item < items; ++item)
    points.push_back(p.locate(walk, fmt::format("{} + {}", first, item * threads), is_ragged, p.anywhere()));
  print_points(p, points, p.stage.row_stores);
  return divide_up(count, threads * items);
}

// A square tile of two axes, which a block walks with its vectors along either.
class TileWalker {
 public:
  TileWalker(ThreadPrinter& printer, int side) : p_(printer), side_(side) {}

  // Sets the grid to one block for each tile, and for each point of the other axes.
  void locate_tile(VarId axis, VarId source_axis) {
    Walk tiles{p_.stage.outer};
    std::erase_if(tiles.vars, [&](VarId var) { return var == axis || var == source_axis; });
    for (const VarId var : {source_axis, axis})
      tile_of_[var] = tiles.vars.emplace_back(p_.ir.new_var(divide_up(p_.ir.end(var), side_)));
    p_.kernel.blocks = vector_count(p_.ir, tiles);
    tile_ = p_.locate(tiles, "block", false, p_.anywhere());
  }

  // Those of this thread. The `cell` variables become the places of the two axes within the tile.
  std::vector<Point> points(VarId across, VarId cell_across, VarId along, VarId cell_along, int width) {
    const int run = side_ / width;
    // A warp takes as much of each line as has different banks, and so several lines.
    const int piece = std::min(run, std::max(kWarp / width, 4)), pieces = run / piece;
    std::vector<Point> all;
    for (int first = 0; first < side_ * run; first += p_.kernel.threads) {
      const std::string at = fmt::format("(thread + {})", first);
      Point point = tile_;
      move(point, {{across}}, cell_across,
           fmt::format("{0} / {1} * {2} + {0} % {3} / {4}", at, kWarp * pieces, kWarp / piece, kWarp, piece));
      move(point, {{along}, width}, cell_along,
           fmt::format("{0} / {1} % {2} * {3} + {0} % {3}", at, kWarp, pieces, piece));
      all.push_back(std::move(point));
    }
    return all;
  }

 private:
  void move(Point& point, const Walk& walk, VarId cell, const std::string& step) {
    const VarId var = walk.vars[0];
    const int steps = side_ / walk.width;
    const std::string local = p_.define("u32", "cell", step);
    const std::string tile = p_.index(tile_.position.at(tile_of_.at(var)));
    const bool is_ragged = !p_.ir.end(var).divide_exactly(side_);
    const Point found = p_.locate(walk, fmt::format("{} * {} + {}", tile, steps, local), is_ragged, point);
    point.position[var] = found.position.at(var);
    point.position[cell] = Index::of(p_.variable(local, steps)) * walk.width;
    if (walk.width > 1) point.position[cell] = point.position[cell] + Index::of(found.lanes.var);
    point.lanes = found.lanes;
    point.live = found.live;
  }

  ThreadPrinter& p_;
  int side_;
  std::map<VarId, VarId> tile_of_;
  Point tile_;
};

}  // namespace

void print_pointwise(ThreadPrinter& p) {
  const Walk walk = p.schedule.pointwise_walk(p.stage);
  const Size count = vector_count(p.ir, walk);
  p.kernel.threads = power_of_two(count.upper(), kWarp, p.schedule[kBlock]);
  const int items = p.schedule.items(p.stage, divide_up(count, p.kernel.threads).upper());
  if (walk.part == Part::Whole) {
    p.kernel.blocks = print_blocks(p, walk, items, "block");
    return;
  }
  // The edges have the first blocks, so that their scattered loads are not the last to finish.
  const std::string edge_blocks = p.size_text(divide_up(vector_count(p.ir, walk.edges()), p.kernel.threads));
  p.open(fmt::format("if (block < {})", edge_blocks));
  p.kernel.blocks = print_blocks(p, walk.edges(), 1, "block");
  p.close();
  p.open("else");
  p.kernel.blocks = p.kernel.blocks + print_blocks(p, walk, items, "block - " + edge_blocks);
  p.close();
}

void print_lines(ThreadPrinter& p) {
  constexpr int kMostThreads = 64;
  const Size count = p.ir.count(p.stage.outer);
  p.kernel.threads = power_of_two(count.upper(), kWarp, kMostThreads);
  p.kernel.blocks = divide_up(count, p.kernel.threads);
  const std::string line = p.define("u64", "line", fmt::format("u64(block) * {} + thread", p.kernel.threads));
  p.open(fmt::format("if ({} < {})", line, p.size_text(count)));
  for (std::span<const VarId> rest = p.stage.outer; !rest.empty(); rest = rest.subspan(1)) {
    p.bind_var(rest[0], p.define("i64", "i",
                                 fmt::format("{} / {} % {}", line, p.size_text(p.ir.count(rest.subspan(1))),
                                             p.size_text(p.ir.end(rest[0])))));
  }
  print_line(p.stage, p, p.sizes, p.out);
  p.close();
}

void print_transposed(ThreadPrinter& p, const Layout& layout) {
  Ir& ir = p.ir;
  const VarId axis = p.stage.outer.back();
  const VarId source_axis = layout.source_axis;
  const std::vector<ValueId> loads = tiled_loads(p.stage, axis, source_axis);

  // An odd pitch puts a column's elements in different banks.
  const auto tile_bytes = [](int side, DType dtype) {
    return side * (side + 1) * (dtype == DType::Bool ? 1 : byte_size(dtype));
  };
  const auto all_bytes = [&](int side) {
    int bytes = 0;
    for (const ValueId id : loads) bytes += tile_bytes(side, ir[id].dtype);
    return bytes;
  };
  int side = power_of_two(std::min(ir.end(axis).upper(), ir.end(source_axis).upper()), kSmallestTile,
                          p.schedule[kTile]);
  while (all_bytes(side) > p.schedule.target().shared_bytes_per_block) side /= 2;

  const VarId cell_row = ir.new_var(side);
  const VarId cell_column = ir.new_var(side);
  const Index cell = Index::of(cell_row) * (side + 1) + Index::of(cell_column);
  std::vector<ElementAccess> fills;
  Rewriter staged(ir);
  for (const ValueId id : loads) {
    const auto tile = static_cast<BufferId>(p.kernel.buffers.size());
    const DType dtype = ir[id].dtype;
    p.kernel.buffers.push_back({BufferRole::Scratch, "tile", dtype, side * (side + 1)});
    p.out.line("{0}* const {1} = reinterpret_cast<{0}*>(at::shared_memory() + {2});", stored_type(dtype),
               buffer_name(p.kernel.buffers[tile], tile), p.kernel.shared_bytes);
    p.kernel.shared_bytes += tile_bytes(side, dtype);
    fills.push_back({tile, cell, id});
    staged.replace_value(id, ir.load(tile, dtype, cell, ir.truth(true)));
  }
  std::vector<ElementAccess> stores = p.stage.row_stores;
  staged.rewrite(stores);

  const auto width_along = [&](VarId var, const std::vector<ElementAccess>& accesses) {
    std::vector<ElementAccess> global = accesses_of(ir, {}, accesses);
    std::erase_if(global, [&](const ElementAccess& at) {
      return p.kernel.buffers[at.buffer].role == BufferRole::Scratch;
    });
    return std::min(choose_width(ir, p.kernel.buffers, var, global, p.schedule[kVectorBytes]), side / 2);
  };
  const int read_width = width_along(source_axis, fills);
  const int write_width = width_along(axis, stores);
  // Enough threads that none has more points than it may, and none is idle.
  const int most_threads = side * side / std::max(read_width, write_width);
  const int least_threads =
      side * side / std::min(read_width, write_width) / p.schedule.items(p.stage, 16, 16);
  p.kernel.threads = std::min(
      {std::max(p.schedule[kBlock], least_threads), most_threads, p.schedule.target().threads_per_block});

  TileWalker walker(p, side);
  walker.locate_tile(axis, source_axis);
  print_points(p, walker.points(axis, cell_row, source_axis, cell_column, read_width), fills);
  p.out.write("at::barrier();");
  print_points(p, walker.points(source_axis, cell_column, axis, cell_row, write_width), stores);
}

}  // namespace autotune::codegen::cuda
