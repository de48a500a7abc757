// The data on which an op's kernels are verified, and the answers that they must give.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "driver/op/op.h"

namespace autotune::driver {

// What a user's kernel is held to, beside each element's bounds.
struct OutputRules {
  std::vector<bool> unwritten;  // by the reference, so that they have no bounds; empty if none is
  bool must_leave_unwritten = false;
  std::optional<double> most_total_error;  // summed over the elements, from Expected::value
  bool is_unjudged = false;                // by any bounds, as its spec asks
};

struct Case {
  std::vector<Tensor> inputs;               // dense, one for each of the op's
  std::vector<codegen::Expected> expected;  // if empty, only a kernel's conduct is checked
  std::vector<OutputRules> rules;           // for each output, or empty
  std::string label;                        // what sets it apart from the first: "large values"
  std::string verifier;                     // the library of the user's function that judges the outputs
};

// Everything here throws WorkFailed if the reference cannot be built or run.
class Oracle {
 public:
  // Fresh data of the first case's kind, then outliers, other magnitudes and so on.
  static constexpr int kMostFurtherCases = 5;

  virtual ~Oracle() = default;

  // The samples on which kernels are timed.
  virtual Case first_case(std::uint64_t seed) = 0;
  // Comes after first_case(). Nothing if the op has no such data, or the reference cannot answer for it.
  virtual std::optional<Case> further_case(int index, std::uint64_t seed) = 0;
  virtual Case case_of(std::vector<Tensor> inputs) = 0;
  // The time of one call of a reference that is a function.
  virtual std::optional<double> reference_ns(std::span<const Tensor> /*inputs*/) { return std::nullopt; }
  // Those on which a kernel must be right, whichever it was tuned for.
  virtual std::vector<int> thread_counts() const = 0;
};

// Lifts the bounds of the chosen elements.
void accept_anything(codegen::Expected& bounds, const std::vector<bool>& chosen);

// Whether the cases so far can tell a right kernel from a wrong one.
class Evidence {
 public:
  explicit Evidence(const Signature& signature);

  void add(const Case& one);
  // What is lacking, as the end of a sentence; empty if nothing is.
  std::string doubt() const;

 private:
  const Signature& signature_;
  std::vector<bool> is_bounded_;  // for each output: most of its elements are, in some case
  bool shows_work_;               // some output is more than zeros, or the input that it replaces
};

}  // namespace autotune::driver
