// An op's data at one set of sizes, and the worker in which libraries run on it.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "driver/jit/builder.h"
#include "driver/measure/protocol.h"
#include "driver/measure/shared_file.h"
#include "tuner/problem.h"

namespace autotune::driver {

struct Kernel {
  std::string library;  // a path
  tuner::Config config;
};

struct Execution {
  tuner::Verdict verdict;
  std::vector<Tensor> outputs;  // dense; none after a failure
  bool can_prepare = false;
};

// Throws Unavailable if the samples, the reference and the worker's tensors would not fit in memory.
void require_memory_to_check(const Signature& signature, const SymbolValues& sizes);

// The seconds that a user's kernel gets while nothing but its tensors' size tells how long it should take.
double users_first_timeout(const Signature& signature, const SymbolValues& sizes, double factor = 1);

// Whatever a kernel does is a verdict, and a dead worker is replaced. The builder must outlive it.
class Testbed {
 public:
  // `inputs` are dense, one for each of the op's. Without `expected`, only a kernel's conduct is checked, and
  // not its values. Throws Unavailable.
  Testbed(Builder& builder, const SymbolValues& sizes, std::vector<Tensor> inputs,
          std::vector<codegen::Expected> expected = {});
  // With the op's sample data, and the reference's answer to it.
  static std::unique_ptr<Testbed> with_samples(Builder& builder, const SymbolValues& sizes,
                                               std::uint64_t seed = 0);

  // Gives a user's kernel as long for its first call as any other.
  void be_patient();

  enum class Rigour {
    Quick,     // on aligned tensors
    Thorough,  // also on misaligned ones, and against guard pages at either end
  };
  // A kernel that can pack its constants runs both with and without.
  tuner::Verdict verify(const Kernel& kernel, Rigour rigour);

  // With packed constants. The kernel should have been verified, which sets its time limit.
  tuner::Timing time(const Kernel& kernel, const tuner::TimingPlan& plan);

  // Runs once and returns the outputs, comparing them with nothing.
  Execution execute(const Kernel& kernel, Placement placement = Placement::Aligned, bool prepare = false,
                    unsigned char blank = kBlankByte);

 private:
  RunReply ask(const Kernel& kernel, RunRequest request, double timeout_seconds);
  double call_timeout() const;

  const Settings& settings_;
  SharedFile shared_;
  RunSetup setup_;
  Worker worker_;
  double overhead_seconds_ = 0;  // allowed for the worker's own passes over the tensors
  double restore_seconds_ = 0;   // and for those before each timed call
  double first_timeout_seconds_;
  double first_call_seconds_ = -1;
  std::map<std::string, double> slowest_call_seconds_;  // by library
};

}  // namespace autotune::driver
