// Holds configs of an op against the reference, or against the caller's own results.
#pragma once

#include <functional>

#include "driver/core/buckets.h"
#include "driver/jobs/differences.h"
#include "driver/op/tolerance.h"
#include "driver/results/choose_kernel.h"
#include "driver/workload/read_op.h"
#include "driver/workload/workload.h"

namespace autotune::driver {

struct ProfileOptions {
  int prerun_calls = 10;
  std::optional<int> iterations;  // if not set 1000, or as many as take 2 s
};

struct CheckOptions {
  std::vector<ConfigChoice> configs;  // these first
  int config_count = 0;               // then, up to this many in all: the best, the default, and random ones
  Dims dims;                          // without any, the least sizes, the usual ones, and odd ones between
  std::uint64_t seed = 0;
  GivenInputs inputs;    // without any, samples
  GivenInputs expected;  // by output; the reference answers for the rest
  Tolerances tolerances;
  std::optional<std::size_t> listed_mismatches;  // asks for differences
  std::optional<ProfileOptions> profile;
  std::string save_path;  // where to write the inputs and the expected outputs
};

struct CheckedConfig {
  std::string origin;  // as --config reads it
  tuner::Config config;
  tuner::Verdict verdict;
  std::vector<Differences> differences;  // of each wrong config, and of the first
  std::optional<double> time_ns;
  int iterations = 0;
};

struct CheckResult {
  std::string target;
  int threads = 1;
  SymbolValues sizes;
  std::int64_t elements = 0;        // of all outputs
  std::int64_t vague_elements = 0;  // for which the reference accepts nearly anything
  std::vector<CheckedConfig> configs;
  std::string piece;                   // its identifier, if this is of one piece of a model
  std::optional<double> reference_ns;  // if it is a function, and configs were timed
};

// An output's name in a file that also holds the inputs: NAME.out, if it replaces the input NAME.
std::string saved_name(const Signature& signature, const TensorSpec& output);
// The tensor that `expected` has for this output, or null.
const Tensor* expected_output(const Signature& signature, const TensorSpec& output,
                              const GivenInputs& expected);
// Writes the inputs that a call passes, and each output's `value`.
void save_case(const Op& op, const std::string& path, std::span<const Tensor> inputs,
               std::span<const codegen::Expected> outputs);

// Calls `report` once for each set of sizes. A config's failure is a verdict, not an exception. A committed
// kernel that fails is withdrawn. Each piece of a model is checked as an op of its own, and with inputs or
// expected outputs the whole is as well.
void check(const Workload& workload, const Settings& settings, const CheckOptions& options,
           const std::function<void(const CheckResult&)>& report);

}  // namespace autotune::driver
