// Substitution of loop variables and values.
#pragma once

#include <functional>

#include <map>

#include "codegen/lower/program.h"

namespace autotune::codegen {

// Rebuilds values with the replacements made, simplifying again. Replacements are not rewritten themselves.
class Rewriter {
 public:
  explicit Rewriter(Ir& ir) : from_(ir), ir_(ir) {}
  // Builds in `to` what it is given of `from`. Every variable must be replaced.
  Rewriter(const Ir& from, Ir& to) : from_(from), ir_(to), rebinds_(true) {}

  Rewriter& replace_var(VarId var, Index index);
  Rewriter& replace_value(ValueId value, ValueId replacement);
  // A reduction normally hides its own variables. This replaces them too.
  Rewriter& rebind_reductions();

  ValueId value(ValueId id);
  Index index(const Index& index);
  ElementAccess store(const ElementAccess& store) {
    return {store.buffer, index(store.index), value(store.value)};
  }
  void rewrite(std::vector<ElementAccess>& stores);

 private:
  Index atom(AtomId id);
  VarSet vars(const VarSet& old_vars);
  ValueId rebuild(const IrValue& old);

  const Ir& from_;
  Ir& ir_;
  VarSet replaced_vars_;
  bool replaces_values_ = false;
  bool rebinds_ = false;
  std::map<AtomId, Index> atoms_;
  std::map<ValueId, ValueId> values_;
};

// Sends each load and store for which `move` gives a place to that buffer and index.
void move_accesses(Stage& stage,
                   const std::function<std::optional<ElementAccess>(const ElementAccess&)>& move);

}  // namespace autotune::codegen
