// Prints IR values as calls to the prelude, each once in the scope where it is first needed.
#pragma once

#include <map>

#include "codegen/emit/source_writer.h"
#include "codegen/emit/spelling.h"

namespace autotune::codegen {

// Values that depend on `var` are vectors, whose lane l is the value at var + l. Others have one lane.
struct Lanes {
  VarId var = -1;
  int width = 1;
  std::string active;  // how many lanes are in use; empty if all are
};

class ValuePrinter {
 public:
  ValuePrinter(Ir& ir, const std::vector<Buffer>& buffers, SizeSpelling& sizes, SourceWriter& out)
      : ir_(ir), buffers_(buffers), sizes_(sizes), out_(out), scopes_(1) {}
  virtual ~ValuePrinter() = default;

  // A block of source. Names, bindings and lanes set inside it end with it.
  void open(std::string_view head);
  void close(std::string_view tail = "}");
  std::string fresh_name(std::string_view label) { return identifier(label, "t", name_count_++); }

  void bind_var(VarId var, std::string text) { scopes_.back().atoms[var] = std::move(text); }
  void bind_value(ValueId id, std::string text) { scopes_.back().values[id] = std::move(text); }
  // The roots' loads from `buffer`, which is none of the program's, take this text as their value.
  void bind_stand_in(std::span<const ValueId> roots, BufferId buffer, const std::string& text);
  bool are_bound(const VarSet& vars) const;
  void set_lanes(Lanes lanes) { scopes_.back().lanes = std::move(lanes); }
  const Lanes& lanes() const { return scopes_.back().lanes; }
  std::string active_mask() const;

  // These print whatever is still missing, and return an expression. A reduction must have been bound.
  std::string value(ValueId id) { return as_width(id, width_of(id)); }
  std::string as_width(ValueId id, int width);
  std::string index(const Index& index);  // at lane 0
  std::string address(BufferId buffer, const Index& index);

  // Prints the part of the roots that needs only bound variables, so that the next loop will not repeat it.
  void hoist(std::span<const ValueId> roots);
  // Prints independent groups of roots a step at a time, which puts their chains of latency side by side.
  void interleave(const std::vector<std::vector<ValueId>>& groups);
  // `streaming` lets whole vectors of outputs bypass the caches.
  void store(std::span<const ElementAccess> stores, bool streaming);

 protected:
  // A back end with other rules for memory overrides this.
  virtual std::string load(const IrValue& load, int width);
  int width_of(ValueId id) const { return contains(ir_[id].vars, lanes().var) ? lanes().width : 1; }
  std::string active_count() const;
  bool fits_i32(const Index& index) const;
  std::string index_lanes(const Index& index, std::string_view type);

 private:
  struct Scope {
    std::map<AtomId, std::string> atoms;
    std::map<ValueId, std::string> values;
    Lanes lanes;
  };

  const std::string* find(std::map<int, std::string> Scope::* names, int id) const;
  void list_missing(ValueId id, std::set<ValueId>& seen, std::vector<ValueId>& order) const;
  const std::string& define(ValueId id);
  std::string expression(ValueId id);
  std::string applied(const IrValue& value, int width);
  std::string atom(AtomId id);
  std::string divisor(const Atom& division);

  std::optional<std::string> load_by_shuffles(const IrValue& load, std::int64_t stride);
  bool store_interleaved(std::span<const ElementAccess> stores, std::size_t first, std::vector<bool>& done);

  Ir& ir_;
  const std::vector<Buffer>& buffers_;
  SizeSpelling& sizes_;
  SourceWriter& out_;
  std::deque<Scope> scopes_;
  int name_count_ = 0;
};

// The widest stride that is loaded and stored as whole vectors and shuffles.
constexpr std::int64_t kWidestShuffledStride = 8;

}  // namespace autotune::codegen
