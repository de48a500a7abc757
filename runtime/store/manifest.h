// What is committed for one build of one op. docs/reference/store.md describes the file.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/signature.h"

namespace autotune {

inline constexpr int kManifestFormat = 1;

using KnobValues = std::map<std::string, std::int64_t>;

struct RankedKernel {
  std::string checksum;       // the library's hash_text, which also names its file
  std::string config = "{}";  // a JSON object of every knob
  double time_ns = 0;         // 0 if it was never timed
  double low_ns = 0;
  double high_ns = 0;
};

// The kernels for a box of sizes. Its lists follow the signature's symbols, so a static op's are empty. Every
// kernel in it must be right over the symbols' whole ranges, since sizes in no bucket go to the nearest.
struct Bucket {
  std::vector<std::int64_t> low, high;  // both included
  std::vector<std::int64_t> tuned_at;   // its identity within a build
  std::vector<RankedKernel> ranking;    // best first; not empty
  bool provisional = false;             // a default, or the best so far of an unfinished search
  std::string details = "{}";           // a JSON object that is the driver's own: key, trials, budget...
};

// What the builds of an op have in common.
struct StoredOp {
  std::string id;    // 32 hex digits
  std::string name;  // raw text
  Signature signature;
  std::string source;  // the op itself, as text that the driver can read back
  // The checksums of the values of the last inputs, which ship with the op and which callers do not pass.
  std::vector<std::string> values;

  const TensorSpec& spec_of_value(std::size_t index) const {
    return signature.inputs.at(signature.inputs.size() - values.size() + index);
  }
};

struct StoredBuild {
  std::string id;                     // 32 hex digits
  std::string device = "cpu";         // or "cuda", or "opencl"
  std::string target;                 // as the user would write it: "cpu", "cpu:x86-64-v3"
  std::string architecture;           // of the host code: CpuInfo::architecture
  std::vector<std::string> features;  // the CPU features that its code may use
  std::string model;                  // of the device that timed it: CpuInfo::model
  int threads = 1;
  // Of a model that was cut: the ids of the ops that it runs, which are in the same store. Its one "library"
  // is then the plan that runs them (runtime/store/plan.h).
  std::vector<std::string> pieces;

  bool is_plan() const { return !pieces.empty(); }
};

struct Manifest {
  StoredOp op;
  StoredBuild build;
  std::vector<Bucket> buckets;
  std::int64_t updated = 0;  // microseconds since 1970
};

std::string write_manifest(const Manifest& manifest);
// Throws WorkFailed if the text is damaged, and Unavailable if it is of a later format.
Manifest read_manifest(std::string_view text);

// Whether each size is from its `low` to its `high`.
inline bool box_holds(std::span<const std::int64_t> low, std::span<const std::int64_t> high,
                      std::span<const std::int64_t> sizes) {
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] < low[i] || sizes[i] > high[i]) return false;
  }
  return true;
}

// Whether a kernel tuned at one serves the other well: no size differs by more than the root of 2.
bool are_near(std::span<const std::int64_t> a, std::span<const std::int64_t> b);

// The bucket that serves these sizes: of those that hold them, or else of all, the one tuned nearest by
// ratio. There must be one.
const Bucket& find_bucket(std::span<const Bucket> buckets, std::span<const std::int64_t> sizes);

}  // namespace autotune
