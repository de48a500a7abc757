// One build of an op, loaded: a library for each bucket, and the values that ship with it. It never changes.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/error.h"
#include "runtime/device/device.h"
#include "runtime/load/library.h"
#include "runtime/load/shipped_value.h"
#include "runtime/profile/profile.h"
#include "runtime/store/plan.h"
#include "runtime/store/store.h"

namespace autotune {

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

struct BuildRequest {
  std::string device = "cpu";
  int threads = 1;
  int rank = 1;
  std::string build_id;  // if not empty, no other build will do
  int device_id = 0;
  bool only_routes = false;  // no values and no device, which an update takes from the build that it follows
  bool is_trial = false;     // and no service: it watches no store, and makes nothing pending
  std::shared_ptr<const Device> device_of_plan;  // set for a piece, which is no plan itself
};

// How to look for a better build.
struct BuildOrigin {
  std::string store;  // empty if it is from none
  BuildRequest request;
  std::string fingerprint;  // op_fingerprint(), from before it was read
};

struct LoadedBuild {
  Manifest manifest;          // without the buckets that could not be loaded
  std::vector<Route> routes;  // one for each bucket
  std::shared_ptr<const Device> device;
  std::vector<std::shared_ptr<ShippedValue>> values;  // one for each of manifest.op.values
  std::vector<std::string> notes;                     // what was passed over, and why
  BuildOrigin origin;
  std::vector<std::shared_ptr<void>> holds;  // tell gc that it is in use

  // Only of a model that was cut, whose routes have no library.
  std::string plan_text;
  Plan plan;
  std::vector<std::shared_ptr<const LoadedBuild>> pieces;  // those that the plan's steps name
};

[[noreturn]] void report_kernel_status(int status, const LoadedBuild& build);
// Throws WorkFailed unless the status is AUTOTUNE_KERNEL_OK.
inline void check_kernel_status(int status, const LoadedBuild& build) {
  if (status != AUTOTUNE_KERNEL_OK) report_kernel_status(status, build);
}

// Throws NotFoundError.
[[noreturn]] void refuse_withdrawn(const LoadedBuild& build);

// Loads the best build that this machine can run. A library that is damaged or does not load gives way to the
// next rank, and a build with none left to the next build. Throws NotFoundError, which says why.
std::shared_ptr<const LoadedBuild> load_build(const Store& store, std::string_view id_or_name,
                                              const BuildRequest& request);

// A build of one library that is in no store. It serves every size with `config`, a JSON object.
std::shared_ptr<const LoadedBuild> load_lone_library(const std::string& path, StoredOp op, StoredBuild build,
                                                     const std::string& config,
                                                     std::span<const std::string> values,
                                                     std::shared_ptr<const Device> device);
// The same for a plan. It has no values, so a call passes those too.
std::shared_ptr<const LoadedBuild> load_lone_plan(Plan plan, StoredOp op,
                                                  std::vector<std::shared_ptr<const LoadedBuild>> pieces);

}  // namespace autotune
