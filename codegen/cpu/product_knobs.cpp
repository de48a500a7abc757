#include "codegen/cpu/product_knobs.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tuple>

namespace autotune::codegen::cpu {
namespace {

constexpr int kTileCode = 100;
constexpr int kTilesTried = 5;
// A product with less than this share of the op's arithmetic keeps its defaults.
constexpr double kLeastTunedShare = 0.1;

// Large weights are packed alike for any number of rows, so that all of an op's buckets share one copy.
constexpr std::int64_t kManyRows = 240;
constexpr double kFewestSharedBytes = 256 << 10;

// A product's sizes at the symbols' values being tuned.
struct Extents {
  std::int64_t batches, rows, columns, depth;

  Extents(const Ir& ir, const ProductShape& shape, const SymbolValues& sizes) {
    const auto count = [&](const Axis& axis) {
      return std::max<std::int64_t>(ir.count(axis).substitute(sizes).upper(), 1);
    };
    batches = count(shape.batch);
    rows = count(shape.rows);
    columns = count(shape.columns);
    depth = count(shape.depth);
  }

  // A thin product takes as long as one of a few rows, since it waits for B.
  double work() const {
    return static_cast<double>(batches) * static_cast<double>(rows + 4) * static_cast<double>(columns) *
           static_cast<double>(depth);
  }
};

// Cycles for one step in depth, on a core that starts two multiply-adds and two loads in each.
double step_cycles(double rows, double vectors) {
  constexpr double kLatency = 6;  // of a multiply-add, and some slack for loads
  constexpr double kL2CyclesPerVector = 2;
  constexpr double kRowsWithoutConflict = 8;
  if (rows == 0) return 0;
  const double bound =
      std::max({rows * vectors / 2, (rows + vectors) * 0.6, kLatency, vectors * kL2CyclesPerVector});
  return bound + 0.2 + 0.05 * rows + 0.15 * vectors + 0.15 * std::max(0.0, rows - kRowsWithoutConflict);
}

double tile_cycles(const Extents& size, const RegisterTile& tile, int lanes, int threads) {
  double panels = std::ceil(static_cast<double>(size.columns) / (tile.vectors * lanes));
  if (size.batches < threads && size.rows < std::int64_t{8} * threads) panels = std::ceil(panels / threads);
  const std::int64_t whole_tiles = size.rows / tile.rows;
  return panels * (static_cast<double>(whole_tiles) * step_cycles(tile.rows, tile.vectors) +
                   step_cycles(static_cast<double>(size.rows % tile.rows), tile.vectors));
}

// A few unlike tiles that fit the registers, the quickest first. A `width` of 0 allows any.
std::vector<RegisterTile> rank_tiles(const Extents& size, int lanes, int registers, int threads,
                                     int width = 0) {
  constexpr int kMostRows = 14;
  constexpr int kMostVectors = 8;
  std::vector<RegisterTile> all;
  for (int vectors = 1; vectors <= kMostVectors && std::int64_t{vectors - 1} * lanes < size.columns;
       ++vectors) {
    if (width != 0 && vectors != width) continue;
    for (int rows = 1; rows <= std::min<std::int64_t>(kMostRows, size.rows); ++rows) {
      if (rows * vectors + (rows > 1 ? vectors : 1) + 1 <= registers) all.push_back({rows, vectors});
    }
  }
  const auto cycles = [&](const RegisterTile& tile) { return tile_cycles(size, tile, lanes, threads); };
  std::ranges::sort(
      all, {}, [&](const RegisterTile& tile) { return std::tuple(cycles(tile), tile.rows, tile.vectors); });
  std::vector<RegisterTile> tiles;
  for (const RegisterTile& tile : all) {
    if (tiles.size() == kTilesTried || cycles(tile) > 1.5 * cycles(all.front())) break;
    const auto is_alike = [&](const RegisterTile& other) {
      return other.vectors == tile.vectors && std::abs(other.rows - tile.rows) < 4;
    };
    if (std::ranges::none_of(tiles, is_alike)) tiles.push_back(tile);
  }
  return tiles;
}

// The multiply-adds of the direct form over those of Winograd's, whose transforms count as so many more
// channels. 0 if it has no such form.
double winograd_saving(const Ir& ir, const ProductShape& shape, const SymbolValues& sizes) {
  constexpr double kInputCost = 8, kOutputCost = 6;
  if (!shape.suits_winograd) return 0;
  const auto extent = [&](const Size& size) {
    return std::max(1.0, static_cast<double>(size.substitute(sizes).upper()));
  };
  const double height = extent(ir.end(shape.rows.end()[-2])), width = extent(ir.end(shape.rows.back()));
  const double channels = extent(ir.end(shape.depth.back())), columns = extent(ir.count(shape.columns));
  return 9 * height * width / (16 * std::ceil(height / 2) * std::ceil(width / 2)) /
         (1 + kInputCost / columns + kOutputCost / channels);
}

// The nearer one also reads a panel at several depths side by side.
int streaming_prefetch(const CpuTarget& target) { return target.wants_many_streams ? 512 : 8192; }

bool is_sixteen_bit(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }

class ProductKnobs {
 public:
  ProductKnobs(const Ir& ir, const ProductShape& shape, const CpuTarget& target, int threads,
               const SymbolValues& sizes)
      : shape_(shape),
        target_(target),
        threads_(threads),
        size_(ir, shape, sizes),
        bytes_(byte_size(shape.dtype)),
        has_one_layout_(shape.b_is_constant && !shape.suits_winograd && !ir.count(shape.rows).constant() &&
                        ir.count(shape.rows).upper() > kManyRows && b_bytes() >= kFewestSharedBytes),
        tiles_(rank_tiles(size_, product_lanes(shape, target), target.vector_registers, threads,
                          has_one_layout_ && !shape.coded ? width_for_many_rows() : 0)),
        a_row_stride_(shape.a_row_stride.value_or(0).substitute(sizes).upper()),
        winograd_saving_(winograd_saving(ir, shape, sizes)) {}

  std::vector<Knob> list() {
    if (shape_.is_bytes) return list_for_bytes();
    if (shape_.coded_rows) return list_for_code_dots();
    std::vector<std::int64_t> codes;
    codes.reserve(tiles_.size());
    for (const RegisterTile& tile : tiles_) codes.push_back(tile.rows * kTileCode + tile.vectors);
    add(KnobKind::Variant, kProductTile, codes, codes.front());
    add_packing();
    if (shape_.a_row_stride || shape_.a_run > 0) add_copy_rows();
    add_prefetch();
    if (shape_.b_is_constant && packing_ == Packing::Narrow && size_.rows > 4)
      add(KnobKind::Variant, kProductWiden, {0, 1}, size_.rows > 24 && !target_.shuffles_beside_fma ? 1 : 0);
    add_blocks();
    return std::move(knobs_);
  }

 private:
  void add(KnobKind kind, std::string_view name, std::vector<std::int64_t> values, std::int64_t initial) {
    knobs_.push_back(make_knob(std::string(name), kind, std::move(values), initial));
  }

  int width_for_many_rows() const {
    Extents size = size_;
    size.rows = kManyRows;
    return rank_tiles(size, product_lanes(shape_, target_), target_.vector_registers, 1).front().vectors;
  }

  // The width of a tile is fixed, so that every config can use one packed copy of the weights.
  std::vector<Knob> list_for_bytes() {
    const int lanes = product_lanes(shape_, target_);
    const bool is_roomy = target_.vector_registers >= 32;
    const std::int64_t vectors = size_.columns <= lanes ? 1 : is_roomy && size_.columns > 2 * lanes ? 4 : 2;
    const std::int64_t most_rows = target_.has_byte_dot ? 6 : is_roomy ? 5 : 4;
    const auto tile = [&](std::int64_t rows) { return std::min(rows, size_.rows) * kTileCode + vectors; };
    add(KnobKind::Variant, kProductTile, {tile(most_rows - 1)}, tile(most_rows));
    const bool bounds = target_.has_byte_pairs && shape_.b_is_constant;
    const Packing usual = target_.has_byte_dot ? Packing::DottedBytes
                          : bounds             ? Packing::BoundedBytes
                                               : Packing::WidenedBytes;
    add(KnobKind::Variant, kProductPack, {}, static_cast<int>(usual));
    add_row_blocks();
    return std::move(knobs_);
  }

  std::vector<Knob> list_for_code_dots() {
    const std::int64_t rows = std::min<std::int64_t>(size_.rows, 4);
    const std::int64_t vectors = rows <= 2 || target_.vector_registers >= 32 ? 4 : 2;
    add(KnobKind::Variant, kProductTile,
        {rows * kTileCode + 2, std::min<std::int64_t>(rows, 3) * kTileCode + 3}, rows * kTileCode + vectors);
    add(KnobKind::Variant, kProductPack, {}, static_cast<int>(Packing::CodeDots));
    add_row_blocks();
    return std::move(knobs_);
  }

  // A block of A's bytes stays in L2 while B passes it.
  void add_row_blocks() {
    add_doubling(kProductRows, 24, 1536, static_cast<double>(size_.rows),
                 std::clamp<std::int64_t>(target_.l2_bytes / 2 / size_.depth, 48, 384));
  }

  // Each list ends with the first value that covers the whole extent.
  void add_doubling(std::string_view name, std::int64_t least, std::int64_t most, double extent,
                    std::int64_t wanted) {
    std::vector<std::int64_t> values{least};
    while (values.back() < most && static_cast<double>(values.back()) < extent)
      values.push_back(values.back() * 2);
    const auto above = std::ranges::upper_bound(values, wanted);
    add(KnobKind::Tiling, name, values, above == values.begin() ? least : *(above - 1));
  }

  double b_bytes() const {
    return static_cast<double>(size_.columns) * static_cast<double>(size_.depth) * bytes_;
  }
  bool can_pair() const {
    return target_.has_bf16_dot && target_.vector_bytes >= 32 && shape_.a.exact_type == DType::BF16 &&
           shape_.b.exact_type == DType::BF16;
  }

  Packing default_packing() const {
    if (shape_.coded) return Packing::Codes;
    if (winograd_saving_ > 1.2 && size_.rows >= 32) return Packing::Winograd;
    const bool is_narrow = is_sixteen_bit(shape_.b.exact_type);
    if (has_one_layout_) return can_pair() ? Packing::Pairs : is_narrow ? Packing::Narrow : Packing::Wide;
    if (size_.rows <= most_thin_rows(shape_)) {
      // A quantised weight is quicker to decode again than to read from wider panels.
      const bool panels_are_larger = shape_.b.source_bytes < (is_narrow ? 2 : bytes_) && size_.rows <= 4;
      if (!shape_.b_is_constant || panels_are_larger) return Packing::None;
    }
    if (can_pair()) return Packing::Pairs;
    if (shape_.b_is_constant) return is_narrow && size_.rows <= 64 ? Packing::Narrow : Packing::Wide;
    const bool is_ready = shape_.b.is_plain && !shape_.b.along_depth && !is_narrow;
    return is_ready && b_bytes() <= static_cast<double>(target_.l1_bytes) ? Packing::None : Packing::Wide;
  }

  void add_packing() {
    packing_ = default_packing();
    if (has_one_layout_) return add(KnobKind::Variant, kProductPack, {}, static_cast<int>(packing_));
    // Panels of f32 would take up to eight times the memory of codes.
    std::vector<std::int64_t> values{static_cast<int>(shape_.coded ? Packing::Codes : Packing::Wide)};
    const bool is_small = !shape_.b.along_depth && b_bytes() <= static_cast<double>(target_.l2_bytes) / 4;
    if ((size_.rows <= 32 || is_small) && !(shape_.coded && shape_.coded->bits < 8))
      values.push_back(static_cast<int>(Packing::None));
    if (is_sixteen_bit(shape_.b.exact_type)) values.push_back(static_cast<int>(Packing::Narrow));
    if (winograd_saving_ > 0.8) values.push_back(static_cast<int>(Packing::Winograd));
    if (can_pair()) values.push_back(static_cast<int>(Packing::Pairs));
    add(KnobKind::Variant, kProductPack, values, static_cast<int>(packing_));
  }

  // Rows a multiple of 4 KB apart share one set of L1, and many of them evict one another.
  void add_copy_rows() {
    const bool conflict = a_row_stride_ * bytes_ % 4096 == 0 && tiles_.front().rows > 6;
    const bool is_reused = size_.columns >= 256;
    std::vector<std::int64_t> values{0};
    if (size_.rows > 1 && size_.columns >= 64) values.push_back(1);
    add(KnobKind::Variant, kProductCopyRows, values, conflict && is_reused ? 1 : 0);
  }

  // With one tile of rows B comes straight from memory, and the more instructions each line takes, the less
  // far the core looks ahead by itself.
  void add_prefetch() {
    const bool is_bare_read = packing_ == Packing::None && size_.rows == 1 && shape_.b.source_bytes == bytes_;
    const bool streams =
        !is_bare_read && !shape_.coded && size_.rows <= tiles_.front().rows &&
        b_bytes() * static_cast<double>(size_.batches) > 2.0 * static_cast<double>(target_.l2_bytes);
    std::vector<std::int64_t> values{0, 512};
    if (size_.rows <= 16) values.push_back(8192);
    add(KnobKind::Variant, kProductPrefetch, values, streams ? streaming_prefetch(target_) : 0);
  }

  void add_blocks() {
    // A quarter of L2 leaves room for the next block of B, and for the rows that pass.
    const std::int64_t block_bytes = target_.l2_bytes / 4;
    const std::int64_t width = std::int64_t{tiles_.front().vectors} * target_.vector_bytes;
    // Packing reads B's rows in runs as wide as a block, and with few rows to share it that cost shows.
    const bool wants_long_runs = !shape_.b_is_constant && !shape_.b.along_depth && size_.rows < 256;
    const std::int64_t depth = block_bytes / std::max<std::int64_t>(wants_long_runs ? 1024 : 256, width);
    std::int64_t rows = shape_.b_is_constant ? 4 * target_.l2_bytes / (size_.depth * bytes_) : 1536;
    // Threads balance their work block by block, so each wants several.
    constexpr double kBlocksInTask = 12;
    const double b_blocks =
        static_cast<double>(size_.batches) *
        std::ceil(static_cast<double>(size_.columns * std::min(size_.depth, depth) * bytes_) /
                  static_cast<double>(block_bytes));
    if (threads_ > 1 && shape_.b_is_constant) {
      const auto balanced = static_cast<std::int64_t>(
          std::min(1e6, static_cast<double>(size_.rows) * b_blocks / (kBlocksInTask * threads_)));
      rows = std::min(rows, balanced);
    }
    // Winograd's transformed rows are four times as large, and should stay in L2 beside the weights.
    if (packing_ == Packing::Winograd) rows = size_.depth > 9 * 128 ? 192 : 96;
    add_doubling(kProductRows, 96, 3072, static_cast<double>(size_.rows),
                 packing_ == Packing::Winograd ? rows : std::max<std::int64_t>(rows, 192));
    add_doubling(kProductDepth, 128, 2048, static_cast<double>(size_.depth),
                 std::min<std::int64_t>(depth, 1024));
    add_doubling(kProductCache, 32, target_.l2_bytes >> 10, b_bytes() / 1024 * 1.5, block_bytes >> 10);
  }

  const ProductShape& shape_;
  const CpuTarget& target_;
  int threads_;
  Extents size_;
  int bytes_;
  bool has_one_layout_;
  std::vector<RegisterTile> tiles_;
  std::int64_t a_row_stride_;
  double winograd_saving_;
  Packing packing_ = Packing::Wide;
  std::vector<Knob> knobs_;
};

}  // namespace

int product_lanes(const ProductShape& shape, const CpuTarget& target) {
  return target.vector_bytes / byte_size(shape.dtype);
}

std::int64_t most_thin_rows(const ProductShape& shape) { return shape.b.along_depth ? 8 : 4; }

ProductVariant thin_variant(const Ir& ir, const ProductShape& shape, const CpuTarget& target) {
  Extents size(ir, shape, {});
  size.rows = std::min(size.rows, most_thin_rows(shape));
  const RegisterTile tile =
      rank_tiles(size, product_lanes(shape, target), target.vector_registers, 1).front();
  return {tile, Packing::None, false,
          size.rows > 1 || shape.b.source_bytes < byte_size(shape.dtype) ? streaming_prefetch(target) : 0};
}

ProductVariant read_product_variant(const Config& config, int product) {
  const auto value = [&](std::string_view name) {
    const auto entry = config.find(site_knob(name, product));
    return entry == config.end() ? 0 : static_cast<int>(entry->second);
  };
  return {{value(kProductTile) / kTileCode, value(kProductTile) % kTileCode},
          static_cast<Packing>(value(kProductPack)),
          value(kProductCopyRows) != 0,
          value(kProductPrefetch),
          value(kProductWiden) != 0};
}

std::vector<Knob> list_product_knobs(const Nest& nest, const CpuTarget& target, int threads,
                                     const SymbolValues& sizes) {
  std::vector<std::pair<double, std::vector<Knob>>> products;
  double total_work = 0;
  for (std::size_t at = 0; at < nest.program.stages.size(); ++at) {
    const Stage& stage = nest.program.stages[at];
    const auto shape = find_product(stage, nest.program.buffers);
    if (!shape) continue;
    const double work =
        Extents(stage.ir, *shape, sizes).work() * static_cast<double>(typical_size(nest.runs_of(at), sizes));
    products.emplace_back(
        work, ProductKnobs(stage.ir, *shape, target, nest.loop_of(at) ? 1 : threads, sizes).list());
    total_work += work;
  }
  std::vector<Knob> knobs;
  for (int product = 0; product < products.size(); ++product) {
    for (Knob& knob : products[product].second) {
      knob.name = site_knob(knob.name, product);
      if (products[product].first < kLeastTunedShare * total_work) knob.values = {knob.initial};
      knobs.push_back(std::move(knob));
    }
  }
  return knobs;
}

}  // namespace autotune::codegen::cpu
