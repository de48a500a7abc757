// The loop IR: integer indices over loop variables, and the scalar values computed at them.
//
// Everything is interned and simplified as it is built, so equal things have equal ids, operands have
// smaller ids than their users, and unrolling or splitting a loop is only a substitution.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

using AtomId = int;
using VarId = AtomId;
using ValueId = int;
using BufferId = int;
using VarSet = std::vector<VarId>;  // ascending

bool contains(std::span<const int> ids, int id);
bool intersects(const VarSet& a, const VarSet& b);
VarSet unite(const VarSet& a, const VarSet& b);
VarSet as_set(std::vector<VarId> vars);

// Whether a <= b whatever the symbols are.
inline bool always_at_most(const Size& a, const Size& b) { return (b - a).lower() >= 0; }

struct Term {
  AtomId atom = 0;
  Size scale;
  friend auto operator<=>(const Term&, const Term&) = default;
};

// offset + the sum of scale * atom.
struct Index {
  std::vector<Term> terms;  // by ascending atom, with no zero scale
  Size offset;

  Index() = default;
  Index(Size constant) : offset(std::move(constant)) {}  // implicit: a size is an index
  static Index of(AtomId atom);

  Size scale_of(AtomId atom) const;
  friend Index operator+(const Index& a, const Index& b);
  friend Index operator-(const Index& a, const Index& b);
  friend Index operator*(const Index& a, const Size& scale);
  friend auto operator<=>(const Index&, const Index&) = default;
};

struct Bounds {
  Size low;
  Size high;  // included
};

enum class AtomKind : std::uint8_t {
  Var,
  Div,    // floor(operand / divisor)
  Mod,    // operand - divisor * Div
  Value,  // an i64 value read from data
};

struct Atom {
  AtomKind kind = AtomKind::Var;
  Index operand;
  Size divisor;
  ValueId value = -1;
  std::optional<Bounds> bounds;
  VarSet vars;
  // A reduced variable stops here if that comes before the end of its bounds.
  std::optional<Index> limit;
};

enum class Kind : std::uint8_t {
  Constant,
  Index,       // `index`, as an i64
  IsNegative,  // `index` < 0: the conditions that a loop can be split at
  Load,        // buffer[index], or 0 and no access where the guard args[0] is false
  Apply,       // the pointwise `op`
  Call,        // the prelude's `function`, of the operands' type
  Reduce,      // `op` of args[0] over the variables `over`
  Require,     // args[0], but the call fails with status `integer` where args[1] is true
};

struct IrValue {
  Kind kind = Kind::Constant;
  Primitive op = Primitive::Constant;
  DType dtype = DType::F32;
  std::vector<ValueId> args;
  Index index;
  BufferId buffer = -1;
  std::int64_t integer = 0;  // a float constant holds the bits of its double here
  std::string_view function;
  VarSet over;
  // The variables that it depends on. A reduction counts as depending on its whole row.
  VarSet vars;

  double real() const;
  friend auto operator<=>(const IrValue&, const IrValue&) = default;
};

// A division that would vanish if variables of this extent were split in two.
struct SplitWish {
  Size extent;
  Size inner;
};

class Ir {
 public:
  VarId new_var(const Size& extent) { return new_var(0, extent); }
  VarId new_var(const Size& begin, const Size& end);
  Size begin(VarId var) const { return atoms_[var].bounds->low; }
  Size end(VarId var) const { return atoms_[var].bounds->high + 1; }
  Size count(std::span<const VarId> vars) const;
  void set_limit(VarId var, Index limit) { atoms_[var].limit = std::move(limit); }

  Index div(const Index& index, const Size& divisor);
  Index mod(const Index& index, const Size& divisor);
  // `value` must lie in [0, extent).
  Index index_from(ValueId value, const Size& extent);
  Index ravel(std::span<const Index> position, std::span<const Size> strides);
  std::vector<Index> unravel(const Index& linear, const Shape& shape);

  std::optional<Bounds> bounds(const Index& index) const;
  bool always_within(const Index& index, const Size& extent) const;
  VarSet vars(const Index& index) const;
  // How far the index moves for each step of `var`, if that is the same for every step.
  std::optional<Size> stride(const Index& index, VarId var) const;

  ValueId constant(DType dtype, double value);
  ValueId integer(DType dtype, std::int64_t value);
  ValueId truth(bool value) { return integer(DType::Bool, value ? 1 : 0); }
  ValueId from_index(const Index& index);
  ValueId is_negative(const Index& index);
  ValueId load(BufferId buffer, DType dtype, const Index& index, ValueId guard);
  ValueId apply(Primitive op, DType dtype, std::vector<ValueId> args);
  ValueId call(std::string_view function, std::vector<ValueId> args);
  ValueId reduce(Primitive op, ValueId body, VarSet over, VarSet row);
  ValueId require(ValueId value, ValueId violated, int status);

  // What a reduction starts from, and the pointwise op that it repeats.
  ValueId identity(Primitive reduction, DType dtype);
  static Primitive combiner(Primitive reduction, DType dtype);
  // The reduction of one term. That is the term itself, but a sum starts from +0, and so is never -0.
  ValueId first_step(Primitive reduction, ValueId term);

  std::optional<bool> known_truth(ValueId value) const;
  // The index that an i64 value equals, if it is plain arithmetic on loop variables.
  std::optional<Index> as_index(ValueId value) const;

  // Values that `id` reads, directly or through its index.
  std::vector<ValueId> operands(ValueId id) const;
  std::vector<ValueId> operands(const Index& index) const;
  // Everything that the roots read, and the roots, operands first.
  std::vector<ValueId> cone(std::span<const ValueId> roots, bool enter_reductions) const;

  const Atom& atom(AtomId id) const { return atoms_[id]; }
  const IrValue& operator[](ValueId id) const { return values_[id]; }
  int value_count() const { return static_cast<int>(values_.size()); }

  // The first label that a value gets stays.
  void set_label(ValueId id, const std::string& label) { labels_.emplace(id, label); }
  std::string label(ValueId id) const;

  bool records_split_wish = false;
  std::optional<SplitWish> split_wish;

 private:
  Index divide(AtomKind kind, const Index& index, const Size& divisor);
  Index division_atom(AtomKind kind, const Index& operand, const Size& divisor);
  void wish_for_split(const Index& operand, const Size& divisor);
  Index intern(Atom atom);
  ValueId intern(IrValue value);
  std::optional<ValueId> fold_logic(Primitive op, const std::vector<ValueId>& args);
  std::optional<ValueId> fold_index_arithmetic(Primitive op, const std::vector<ValueId>& args);

  // Deques, so that a reference survives the building of further values.
  std::deque<Atom> atoms_;
  std::deque<IrValue> values_;
  std::map<std::tuple<AtomKind, Index, Size, ValueId>, AtomId> atom_ids_;
  std::map<IrValue, ValueId> value_ids_;
  std::map<ValueId, std::string> labels_;
};

}  // namespace autotune::codegen
