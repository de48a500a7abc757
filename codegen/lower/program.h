// A lowered op: buffers, and the loop nests that fill them in order.
#pragma once

#include <set>

#include <optional>

#include "codegen/lower/ir.h"

namespace autotune::codegen {

// A product of bytes reads each run of a row in steps of this many.
inline constexpr std::int64_t kByteRunStep = 8;

// A product that is narrower than this both ways is summed as any other reduction is.
inline constexpr std::int64_t kFewestProductColumns = 5;

enum class BufferRole : std::uint8_t {
  Input,
  Output,
  Temporary,  // in the workspace, between stages
  Scratch,    // private to one task of one stage
};

struct Buffer {
  BufferRole role = BufferRole::Input;
  std::string label;  // raw text
  DType dtype = DType::F32;
  Size span;              // in elements, from the first to one past the last
  bool constant = false;  // an input that `prepare` may repack, or a temporary that it computes
  bool in_place = false;  // an input that an output is written over
  // Scratch that is filled in order and has room past its end, so that a tail needs no mask.
  bool padded = false;
  bool in_tile = false;  // a temporary that holds one tile, of which each task has its own
};

struct ElementAccess {
  BufferId buffer = 0;
  Index index;
  ValueId value = 0;
};

// A line primitive, which each row of a stage computes one element after another.
struct Line {
  Primitive op = Primitive::Cumsum;
  // Each of the stage's `row_stores` has a loop of its own, over one of these. A scan stores the running
  // value of what its store names.
  std::vector<VarId> vars;
  // Of a sort: the first of a row's elements, which are contiguous, and how many there are.
  std::optional<ElementAccess> keys;
  Size key_count;
};

// A stage that takes the scores of each row a block of keys at a time, and so never stores them:
//
//   sums[column] = the sum over the keys of weight(key) x values(key, column)
//
// The weight is `score`, a pointwise function of dot products. With a softmax it is exp(score - peak), where
// the peak is the row's greatest score, and the total is the sum of the weights.
struct Attention {
  struct Dot {
    ValueId sum = 0;
    ValueId query = 0;  // does not depend on the key
    ValueId key = 0;    // nor this on the row
    std::vector<VarId> depth;
  };
  // The last variable of each changes fastest.
  std::vector<VarId> batch, rows, keys, columns;
  std::vector<Dot> dots;
  bool has_softmax = false;
  std::optional<DType> weight_type;  // the 16-bit type that a softmax's weights may be rounded to
  std::optional<ValueId> values;     // none if only the peak and the total are wanted

  // In these, loads from the buffers below stand for what the loop over the keys gives.
  ValueId score = 0;
  std::vector<ElementAccess> stores;
  static constexpr BufferId kSums = -2, kPeak = -3, kTotal = -4;
  static constexpr BufferId dot_buffer(std::size_t dot) { return -5 - static_cast<BufferId>(dot); }

  // What a mask adds to the exponent of a weight. Where it is about the least float, the key is hidden.
  std::optional<ValueId> mask;
};

// One loop nest. Each point of `outer` is a row, independent of all others. A row computes its reductions,
// each of which depends on the whole of `outer` and may use earlier ones, then `inner_stores` at each point
// of `inner`, then `row_stores`. A stage with no reduction has no `inner`.
//
// Where a reduction walks a row as `inner` does, it uses the same variables, so work that they share is
// the same value. Where stores write in place, all of a point's loads must come before its stores.
struct Stage {
  Ir ir;
  std::vector<VarId> outer;
  std::vector<VarId> inner;
  std::vector<ElementAccess> inner_stores;
  std::vector<ElementAccess> row_stores;
  bool wants_split = false;  // its reductions are too long, for too few rows, to leave to one thread each
  // Its one reduction is a `matmul`: a Sum over a Mul of the two operands. It has no `inner`.
  bool is_product = false;
  bool has_window = false;  // its loads overlap, or may: it is a convolution or a pool
  // Some of its `inner_stores` add to what earlier rows stored, so its rows must end one at a time.
  bool sums_columns = false;
  std::optional<Line> line;            // then it has no reduction
  std::optional<Attention> attention;  // then it counts as a product, and its reductions are nested

  std::vector<ElementAccess> stores() const;
  // Every value in use, operands first.
  std::vector<ValueId> values() const;
  std::vector<ValueId> reductions() const;
  // The stores, and each load as an access whose value is the load.
  std::vector<ElementAccess> accesses() const;
  std::set<BufferId> buffers() const;
  // Whether a sum may add this term with an FMA. Other products must be rounded first, so that equal ones
  // cancel; squares never do.
  bool contracts(ValueId term) const;
  // Whether the value is i32, and widens one of this type.
  bool widens(ValueId value, DType from) const;
  // The points that its longest pass visits.
  Size points() const;
};

struct Program {
  // The op's inputs and outputs, as the kernel's arguments number them; then temporaries. An output that
  // goes `into` an input is stored through that input's buffer.
  std::vector<Buffer> buffers;
  std::vector<Stage> stages;
  // The nodes that the stages compute more than once, the dearest first. Each could be stored instead.
  std::vector<NodeId> repeated;

  bool sorts() const;
  bool has_attention() const;
};

}  // namespace autotune::codegen
