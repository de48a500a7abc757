// One op of a session, and the calls that it fits.
#pragma once

#include <optional>

#include "runtime/kernel/kernel.h"
#include "runtime/session/array.h"

namespace autotune {

// Any threads may use one at once.
class Variant {
 public:
  // Throws WorkFailed if the record is damaged.
  explicit Variant(OpStep record);
  Variant(const Variant&) = delete;
  Variant& operator=(const Variant&) = delete;

  const OpStep& record() const { return record_; }
  const Signature& signature() const { return signature_; }

  struct Call {
    std::vector<Array> inputs;
    std::vector<std::int64_t> symbols;
    bool is_random = false;
  };
  // Nothing unless the op takes these values. `random_state` is for an op that wants it.
  std::optional<Call> bind(const Values& values, const Array& random_state) const;
  // Adds the op's outputs to the values. `kernel` is of this op.
  void run(const Kernel& kernel, Call call, ArrayPool& pool, Values& values) const;

 private:
  struct Source {
    const Decision* decision = nullptr;  // if the input carries one of its elements
    std::int64_t element = 0;
    bool is_read = true;
  };

  bool is_decided_alike(const Values& values) const;
  // Gives the caches among the outputs their memory, and returns the values of the plan's own symbols.
  static std::vector<std::int64_t> grow_caches(const Kernel& kernel, const std::vector<Array>& inputs,
                                               std::vector<Array>& outputs, ArrayPool& pool);

  OpStep record_;
  Signature signature_;
  std::vector<Parameter> inputs_, outputs_;  // without the inputs that ship with it
  std::vector<Source> sources_;
  std::vector<Declaration> declared_;  // of each output
  SymbolSolver solver_;
};

}  // namespace autotune
