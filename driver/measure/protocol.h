// What the run worker is asked, and what it answers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "driver/measure/meters.h"
#include "runtime/base/dtype.h"
#include "runtime/load/library.h"
#include "tuner/space/problem.h"

namespace autotune::driver {

// The worker's exit code when it caught a kernel writing to an input.
inline constexpr int kExitWroteInput = 86;

// An element that holds the one after a run, and the other after the next, is never written.
inline constexpr unsigned char kBlankByte = 0xa5;
inline constexpr unsigned char kOtherBlankByte = 0x4b;

struct Operand {
  std::string label;  // for messages: "input 'x'"
  DType dtype = DType::F32;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  int into = -1;
  bool is_cold = false;  // it leaves the caches before each timed call, with whatever is packed
  bool on_host = false;

  void fields(auto& visit) { visit(label, dtype, shape, strides, into, is_cold, on_host); }
};

// Where an operand's part of one case is: offsets of dense tensors in the shared file, or -1.
struct OperandData {
  std::int64_t values = -1;  // an input's, or where an output's are returned
  std::int64_t low = -1;     // an output's accepted bounds
  std::int64_t high = -1;
  std::int64_t left = -1;   // a byte for each element: 1 where the kernel must not write
  std::int64_t exact = -1;  // the values from which the errors may add up to `most_total_error`
  double most_total_error = 0;

  bool operator==(const OperandData&) const = default;
  void fields(auto& visit) { visit(values, low, high, left, exact, most_total_error); }
};

// The first request to a worker. The answer is why it failed, or empty.
struct RunSetup {
  std::vector<Operand> operands;  // inputs first
  std::size_t input_count = 0;
  std::vector<std::int64_t> symbols;
  int threads = 1;
  std::int64_t rotation_bytes = 0;  // timed calls rotate through at least this much; 0 for a hot cache
  std::string device;
  // Such a kernel may leak, and may depend on its data as a sort does, so every call gets its inputs afresh.
  bool is_users_kernel = false;
  std::string verifier;  // as in Case

  void fields(auto& visit) {
    visit(operands, input_count, symbols, threads, rotation_bytes, device, is_users_kernel, verifier);
  }
};

// Where each tensor lies between its guard pages.
enum class Placement {
  Aligned,  // as an allocator would put it, with guard zones on both sides
  Offset,   // 16 bytes after that, if its alignment allows
  Front,    // its first byte follows a guard page
  Back,     // a guard page follows it, and it has no more than element alignment
};

// One of the libraries that a plan runs.
struct BuiltPiece {
  std::string library;
  std::string name;
  std::string signature;  // for read_signature()
  std::string config;     // a JSON object

  void fields(auto& visit) { visit(library, name, signature, config); }
};

struct RunRequest {
  std::string library;  // or a plan's file, if there are pieces
  std::vector<BuiltPiece> pieces;
  std::string plan_signature;
  std::vector<std::string> knob_names;
  std::vector<std::int64_t> knob_values;
  std::vector<OperandData> data;  // for each operand
  int threads = 1;

  // With no samples, the kernel runs once, and all that it did is checked.
  int samples = 0;
  int calls_per_sample = 1;
  int warmup_calls = 0;
  bool time_steps = false;  // of a plan, each of which then waits for its device

  Placement placement = Placement::Aligned;
  bool prepare = false;
  bool return_outputs = false;
  bool interrupt = false;            // the calling thread, to provoke races
  unsigned char blank = kBlankByte;  // fills the outputs that have no bounds, and elements to be left

  void fields(auto& visit) {
    visit(library, pieces, plan_signature, time_steps, knob_names, knob_values, data, threads, samples,
          calls_per_sample, warmup_calls, placement, prepare, return_outputs, interrupt, blank);
  }
};

inline KnobValues knobs_of(const RunRequest& request) {
  KnobValues knobs;
  for (std::size_t i = 0; i < request.knob_names.size(); ++i)
    knobs[request.knob_names[i]] = request.knob_values[i];
  return knobs;
}

struct RunReply {
  tuner::Status status = tuner::Status::Ok;
  std::string message;
  std::vector<double> samples_ns;  // of a checked run: its one call
  bool can_prepare = false;
  bool lost_cores = false;
  std::vector<double> steps_ns;  // in the last call
  std::vector<Reading> readings;

  void fields(auto& visit) {
    visit(status, message, samples_ns, can_prepare, lost_cores, steps_ns, readings);
  }
};

}  // namespace autotune::driver
