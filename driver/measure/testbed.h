// An op's data at one set of sizes, and the worker in which libraries run on it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "driver/measure/protocol.h"
#include "driver/measure/shared_file.h"
#include "driver/op/builder.h"
#include "driver/op/oracle.h"
#include "tuner/space/problem.h"

namespace autotune::driver {

// A config and its library, or a model's plan and the libraries of its pieces.
struct Built {
  std::string library;  // a path
  tuner::Config config;
  std::vector<BuiltPiece> pieces;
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
  // Kernels are timed on `first`, which is case 0. Throws Unavailable.
  Testbed(Builder& builder, const SymbolValues& sizes, Case first);
  // With the op's sample data, and the reference's answer to it.
  static std::unique_ptr<Testbed> with_samples(Builder& builder, const SymbolValues& sizes,
                                               std::uint64_t seed = 0);

  // Further cases go through the same memory, so a kernel that remembers an answer gives a stale one.
  void add_case(Case further);
  void drop_last_case();
  int case_count() const { return static_cast<int>(cases_.size()); }
  const std::string& label(int case_index) const { return cases_.at(case_index).label; }
  std::vector<Tensor> inputs(int case_index) const;
  std::vector<codegen::Expected> bounds(int case_index) const;

  // Gives a user's kernel as long for its first call as any other.
  void be_patient();
  // A reference that is code like the kernel's tells how long the kernel can reasonably take.
  void note_reference_time(double seconds);
  double first_call_seconds() const { return first_call_seconds_; }  // negative until a kernel has passed

  enum class Rigour {
    Quick,     // on aligned tensors
    Thorough,  // also on misaligned ones, and against guard pages at either end
  };
  // A kernel that can pack its constants runs both with and without.
  tuner::Verdict verify(const Built& kernel, Rigour rigour, int case_index = 0);
  // A race shows only now and then, so this takes as many runs as are cheap.
  tuner::Verdict verify_on_threads(const Built& kernel, int threads, int case_index);

  // With packed constants. The kernel should have been verified, which sets its time limit.
  tuner::Timing time(const Built& kernel, const tuner::TimingRequest& plan);

  // The time of each step in one run of a plan. Throws WorkFailed.
  std::vector<double> time_steps(const Built& plan);

  // Runs once and returns the outputs, comparing them with nothing.
  struct Conditions {
    Placement placement = Placement::Aligned;
    bool prepare = false;
    std::optional<unsigned char> blank;  // fills the outputs, which otherwise start as wrong values
    int case_index = 0;
    std::optional<double> timeout_seconds;  // in place of the usual limit
  };
  Execution execute(const Built& kernel, const Conditions& conditions);

 private:
  struct SharedCase {
    std::string label;
    std::int64_t offset = 0;        // of its first byte in the shared file
    std::vector<OperandData> data;  // for each operand
  };

  RunReply ask(const Built& kernel, RunRequest request, double timeout_seconds);
  Tensor read_tensor(std::size_t operand, std::int64_t offset) const;
  double call_timeout() const;

  const Settings& settings_;
  const Signature& signature_;
  bool on_host_;
  SharedFile shared_;
  RunSetup setup_;
  std::size_t passed_inputs_;  // the rest ship with the op, and are the same in every case
  std::vector<SharedCase> cases_;
  bool reference_is_code_;
  Worker worker_;
  double overhead_seconds_ = 0;  // allowed for the worker's own passes over the tensors
  double restore_seconds_ = 0;   // and for those before each timed call
  double first_timeout_seconds_;
  double first_call_seconds_ = -1;
  std::map<std::string, double> slowest_call_seconds_;  // by library
};

}  // namespace autotune::driver
