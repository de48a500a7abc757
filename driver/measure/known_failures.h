// What `check` has found wrong with an op's kernels. Later searches hold their candidates to it, since their
// own samples may not show the fault.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "driver/op/builder.h"
#include "runtime/store/store.h"

namespace autotune::driver {

// Inputs on which a committed kernel was wrong.
struct Counterexample {
  std::string path;
  SymbolValues sizes;
  std::vector<Tensor> inputs;
};

// The files of STORE/failures/OP_ID. The builder must outlive it.
class KnownFailures {
 public:
  explicit KnownFailures(const Builder& builder);

  tuner::Verdict verdict(const tuner::Config& config) const;
  bool has_counterexamples() const;
  std::vector<Counterexample> counterexamples() const;

  // These throw Unavailable.
  void add(const tuner::Config& config, const tuner::Verdict& verdict) const;
  void add_counterexample(const SymbolValues& sizes, std::span<const Tensor> inputs) const;

 private:
  std::string path_of(const tuner::Config& config) const;

  const Builder& builder_;
  std::string folder_;
};

// Whether the kernel is to blame, and not a time limit or the machine.
bool proves_a_fault(const tuner::Verdict& verdict);

// Withdraws the committed kernels of the builder's op that `is_wrong`, and returns how many there were.
// Throws Unavailable.
int withdraw_kernels(const Builder& builder,
                     const std::function<bool(const Manifest&, const RankedKernel&)>& is_wrong);

}  // namespace autotune::driver
