// Runs the code that stands as the reference of a user's kernel.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "driver/measure/testbed.h"
#include "driver/spec/bound_kernel.h"

namespace autotune::driver {

// "entry", "graph", "outputs", "verifier", or "default" if the default config stands in for any output.
std::string reference_kind(const BoundKernel& kernel);

// An output of the reference.
struct Answer {
  Tensor value;
  std::vector<float> noise;     // how far rounding alone may move each element; empty if that is not known
  std::vector<bool> unwritten;  // empty if none is
};

// Builds and runs the spec's reference function, or else the default config. Each run has a new process, so
// none can remember another. Throws WorkFailed if it cannot be built or run, or does not repeat itself.
class ReferenceRun {
 public:
  // `builder` is the kernel's own.
  ReferenceRun(const std::shared_ptr<const BoundKernel>& kernel, Builder& builder);

  // Without a limit in seconds, it has the usual one.
  std::vector<Answer> answers(std::span<const Tensor> inputs, std::optional<double> timeout = std::nullopt);
  std::optional<double> time_ns(std::span<const Tensor> inputs);
  // The path of the verifier's library, in the kernel's builder. It must refuse outputs that nothing wrote.
  std::string verifier(std::span<const Tensor> inputs);
  double slowest_seconds() const { return slowest_seconds_; }  // of the runs with the usual limit

 private:
  [[noreturn]] void refuse(const std::string& what) const;
  void build();
  Execution execute(std::vector<Tensor> inputs, unsigned char blank = kBlankByte);
  void require_repeat(const Answer& answer, const Tensor& again, const std::string& name) const;
  void find_unwritten(const Execution& second, std::vector<Answer>& answers);
  void measure_noise(std::span<const Tensor> inputs, int runs, std::vector<Answer>& answers);

  const BoundKernel& kernel_;
  std::unique_ptr<Op> op_;
  std::optional<Builder> own_builder_;
  Builder& kernels_builder_;
  Builder* builder_;
  Built built_;
  std::unique_ptr<Testbed> testbed_;
  std::string verifier_;
  std::optional<double> timeout_;
  double slowest_seconds_ = 0;
  bool has_told_of_unwritten_ = false;
};

}  // namespace autotune::driver
