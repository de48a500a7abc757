// One build of an op, loaded: a library for each bucket, and the values that ship with it. It never changes.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/aligned_buffer.h"
#include "runtime/base/error.h"
#include "runtime/cuda/device.h"
#include "runtime/kernel/library.h"
#include "runtime/profile/profile.h"
#include "runtime/store/store.h"

namespace autotune {

class Model;

class NotFoundError : public Error {
 public:
  explicit NotFoundError(const std::string& message) : Error(ErrorKind::WorkFailed, message) {}
};

// What serves one bucket.
struct Route {
  std::shared_ptr<const KernelLibrary> library;
  std::vector<std::int64_t> knobs;  // in the library's order
  Tiling tiling;                    // at the sizes that the bucket was tuned at
  int rank = 0;                     // its index in the bucket's ranking
  std::string_view code;            // the library's bytes, if it is from a store
};

struct ProgramRequest {
  std::string device = "cpu";
  int threads = 1;
  int rank = 1;
  std::string build_id;  // if not empty, no other build will do
  int device_id = 0;
  bool only_routes = false;  // no values and no GPU, which an update takes from the program that it follows
  bool is_piece = false;     // of a model, and so no model itself
  bool is_trial = false;     // and no service: it watches no store, and makes nothing pending
};

// How to look for a better program.
struct ProgramOrigin {
  std::string store;  // empty if it is from none
  ProgramRequest request;
  std::string fingerprint;  // op_fingerprint(), from before it was read
};

struct Program {
  Manifest manifest;                  // without the buckets that could not be loaded
  std::vector<Route> routes;          // one for each bucket
  std::vector<AlignedBuffer> values;  // one for each of manifest.op.values
  std::vector<std::string> notes;     // what was passed over, and why
  std::unique_ptr<cuda::Device> gpu;  // null on a CPU
  std::vector<std::unique_ptr<cuda::Buffer>> values_on_gpu;
  std::vector<profile::BufferLife> value_lives;
  ProgramOrigin origin;
  // Only of a model that was cut. It does all the work, and the routes have no library.
  std::shared_ptr<const Model> model;
  std::vector<std::shared_ptr<void>> holds;  // tell gc that its builds are in use
  std::string plan;
};

// Throws WorkFailed unless the status is AUTOTUNE_KERNEL_OK.
inline void check_kernel_status(int status, const Program& program) {
  if (status != AUTOTUNE_KERNEL_OK) {
    fail(ErrorKind::WorkFailed, "{}: {}", program.manifest.op.name, kernel_status_text(status));
  }
}

// Loads the best build that this machine can run. A library that is damaged or does not load gives way to the
// next rank, and a build with none left to the next build. Throws NotFoundError, which says why.
std::shared_ptr<const Program> load_program(const Store& store, std::string_view id_or_name,
                                            const ProgramRequest& request);

// A program of one library that is in no store. It serves every size with `config`, a JSON object.
std::shared_ptr<const Program> load_lone_library(const std::string& path, StoredOp op, StoredBuild build,
                                                 const std::string& config,
                                                 std::span<const std::string> values, int device_id = 0);

}  // namespace autotune
