#include <doctest/doctest.h>

#include <array>
#include <atomic>
#include <chrono>
#include <set>
#include <sstream>
#include <thread>

#include "runtime/kernel/dlpack_types.h"
#include "runtime/kernel/kernel.h"
#include "runtime/profile/export.h"
#include "runtime/store/demand.h"
#include "toy_store.h"

namespace autotune {
namespace {

constexpr float kPacked = 1000;

struct Serving {
  void commit(int bias, bool provisional, std::int64_t low = 0, std::int64_t high = 64,
              const std::string& build = "build") {
    Commit draft = toy.draft({bias}, build);
    draft.bucket.provisional = provisional;
    draft.bucket.low = {low};
    draft.bucket.high = draft.bucket.tuned_at = {high};
    toy.store.commit(draft);
  }

  std::unique_ptr<Kernel> open() const {
    return std::make_unique<Kernel>(load_build(toy.store, "layers_0_toy", {}), 1);
  }

  DLTensor weight() { return {zeros.data(), {kDLCPU, 0}, 1, to_dlpack(DType::F32), &columns}; }

  // The toy gives its BIAS for inputs of 0.
  float bias_of(const Kernel& kernel, std::int64_t rows = 3, const AutotuneRunOptions& options = {}) {
    std::array<float, 256> y{};
    std::int64_t shape[] = {rows, 4};
    const DLTensor inputs[] = {{zeros.data(), {kDLCPU, 0}, 2, to_dlpack(DType::F32), shape}, weight()};
    const DLTensor output{y.data(), {kDLCPU, 0}, 2, to_dlpack(DType::F32), shape};
    kernel.run({inputs, kernel.passed_inputs().size()}, {&output, 1}, options);
    return y[0];
  }

  bool comes_to(const Kernel& kernel, float bias, std::int64_t rows = 3) {
    for (int tries = 0; tries < 2000 && bias_of(kernel, rows) != bias; ++tries) pause(5);
    return bias_of(kernel, rows) == bias;
  }

  static void pause(int milliseconds) {
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
  }

  ToyStore toy;
  std::array<float, 256> zeros{};
  std::int64_t columns = 4;
};

TEST_CASE_FIXTURE(Serving, "calls take up improvements until one is final, and then stop looking") {
  commit(1, true);
  const auto kernel = open();
  const DLTensor constant = weight();
  const auto prepared = kernel->prepare({&constant, 1}, {});
  CHECK(bias_of(*prepared) == 1 + kPacked);
  CHECK(kernel->serving().provisional);

  commit(2, true);
  CHECK(comes_to(*kernel, 2));
  commit(3, false);
  CHECK(comes_to(*kernel, 3));
  CHECK(comes_to(*prepared, 3 + kPacked));
  CHECK(bias_of(*kernel->prepare({&constant, 1}, {})) == 3 + kPacked);
  CHECK(kernel->serving().updates == 2);
  CHECK_FALSE(kernel->serving().provisional);

  commit(4, false);
  pause(60);
  CHECK(bias_of(*kernel) == 3);
}

TEST_CASE_FIXTURE(Serving, "a damaged or vanished store changes nothing") {
  commit(1, true);
  const auto kernel = open();
  commit(2, false);
  const Manifest manifest = toy.store.builds(hash_text("toy")).at(0);
  publish_file(toy.store.library_path(manifest, manifest.buckets[0].ranking[0]), "damaged");
  CHECK_FALSE(kernel->refresh());
  commit(2, false);
  CHECK(kernel->refresh());
  std::filesystem::remove_all(toy.store.root());
  CHECK_FALSE(kernel->refresh());
  CHECK(bias_of(*kernel) == 2);
}

TEST_CASE_FIXTURE(Serving, "distant sizes are pending at once, and get their bucket when it comes") {
  commit(1, false, 1, 4);
  const auto kernel = open();
  bias_of(*kernel, 3);
  bias_of(*kernel, 0);
  CHECK(spooled_demands(toy.store).empty());

  for (const int rows : {40, 41, 50, 10}) CHECK(bias_of(*kernel, rows) == 1);
  const std::vector<Demand> demands = spooled_demands(toy.store);
  REQUIRE(demands.size() == 2);
  CHECK(demands[0].sizes == std::vector<std::int64_t>{40});
  CHECK(demands[0].calls == 3);
  CHECK(demands[0].reason == "distant");
  CHECK(demands[1].sizes == std::vector<std::int64_t>{10});

  commit(2, false, 30, 56);
  CHECK(comes_to(*kernel, 2, 41));
  CHECK(bias_of(*kernel, 3) == 1);
}

TEST_CASE_FIXTURE(Serving,
                  "after an upgrade the old build serves the sizes that the new one has not finished") {
  commit(1, false, 1, 4);
  commit(2, false, 5, 16);
  const auto kernel = open();
  const auto biases = [&] {
    kernel->refresh();
    return std::array{bias_of(*kernel, 3), bias_of(*kernel, 10), bias_of(*kernel, 40)};
  };
  commit(3, true, 17, 64, "upgraded");
  CHECK(biases() == std::array<float, 3>{1, 2, 3});
  commit(4, false, 17, 64, "upgraded");
  commit(5, true, 5, 16, "upgraded");
  CHECK(biases() == std::array<float, 3>{1, 2, 4});
  CHECK_FALSE(kernel->serving().provisional);
  commit(6, false, 5, 16, "upgraded");
  CHECK(biases() == std::array<float, 3>{1, 6, 4});

  Commit other_threads = toy.draft({7}, "for two threads");
  other_threads.build.threads = 2;
  other_threads.bucket.low = other_threads.bucket.high = other_threads.bucket.tuned_at = {0};
  toy.store.commit(other_threads);
  CHECK(open()->build().routes.size() == 3);
}

TEST_CASE_FIXTURE(Serving, "a workspace that was sized for the kernel before is no error") {
  commit(1, true);
  const auto kernel = open();
  const AlignedBuffer small(16);
  const AutotuneRunOptions options{sizeof options, small.data(), small.size()};
  CHECK_THROWS_AS(bias_of(*kernel, 3, options), Error);
  commit(2, false);
  kernel->refresh();
  CHECK(bias_of(*kernel, 3, options) == 2);
}

TEST_CASE_FIXTURE(Serving, "threads go on calling while versions come and are unloaded") {
  constexpr int kLast = 30;
  commit(0, true);
  const DLTensor constant = weight();
  const auto kernel = open()->prepare({&constant, 1}, {});
  std::atomic<bool> done = false, went_back = false;
  std::vector<std::thread> callers(3);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      for (float before = 0; !done; std::this_thread::yield()) {
        const float now = bias_of(*kernel, 64);
        if (std::exchange(before, now) > now || now < kPacked) went_back = true;
      }
    });
  }
  for (int bias = 1; bias <= kLast; ++bias) {
    commit(bias, true);
    kernel->refresh();
  }
  done = true;
  for (std::thread& caller : callers) caller.join();
  CHECK_FALSE(went_back);
  CHECK(bias_of(*kernel) == kLast + kPacked);

  std::istringstream maps(try_read_file("/proc/self/maps").value_or(""));
  std::set<std::string> libraries;
  for (std::string line; std::getline(maps, line);) {
    std::string inode;
    std::istringstream(line) >> inode >> inode >> inode >> inode >> inode;
    if (line.find("memfd:autotune-kernel") != std::string::npos) libraries.insert(inode);
  }
  CHECK(libraries.size() == 2);  // the one that was opened, and the last
}

TEST_CASE_FIXTURE(Serving, "a read-only store hears of nothing") {
  commit(1, true);
  std::filesystem::permissions(toy.store.root(), std::filesystem::perms(0500));
  CHECK(bias_of(*open()) == 1);
  CHECK_FALSE(std::filesystem::exists(spool_folder(toy.store)));
  std::filesystem::permissions(toy.store.root(), std::filesystem::perms::owner_all);
}

TEST_CASE_FIXTURE(Serving, "the C API refreshes, and profiles scopes and misses") {
  const std::string folder = toy.store.root() + "/../profile";
  commit(1, true);
  REQUIRE(autotune_profile_start(folder.c_str()) == AUTOTUNE_OK);
  const AutotuneOpenOptions options{sizeof options, toy.store.root().c_str(), 1};
  AutotuneKernel* kernel = nullptr;
  autotune_profile_begin_scope("opening");
  CHECK(autotune_open("absent", &options, &kernel) == AUTOTUNE_ERROR_NOT_FOUND);
  REQUIRE(autotune_open("layers_0_toy", &options, &kernel) == AUTOTUNE_OK);
  autotune_profile_end_scope();
  autotune_profile_end_scope();  // one too many is harmless
  autotune_profile_step();

  commit(2, false);
  std::int32_t provisional = 1, updates = 0;
  CHECK(autotune_refresh(kernel) == AUTOTUNE_OK);
  CHECK(autotune_serving_state(kernel, &provisional, &updates) == AUTOTUNE_OK);
  CHECK(std::pair(provisional, updates) == std::pair(0, 1));
  autotune_close(kernel);

  CHECK(autotune_profile_stop() == AUTOTUNE_OK);
  CHECK(autotune_profile_is_on() == 0);
  const std::string summary = try_read_file(folder + "/" + list_folder(folder).at(1)).value_or("");
  CHECK(summary.find(R"("name":"opening","kind":"scope","op_id":"","calls":1,)") != std::string::npos);
  CHECK(read_demands(summary).at(0).name == "absent");
  CHECK(spooled_demands(toy.store).at(0).reason == "miss");
}

TEST_CASE("busy time is a union of intervals, with and without the gaps in a step") {
  const std::vector<profile::KernelRun> runs = {{0, 10, 20}, {12, 15, 30}, {35, 40, 50}, {110, 120, 125}};
  const std::vector<std::int64_t> step_ends = {100, 105, 200};
  CHECK(profile::busy_time(runs, step_ends).kernels_ns == 35);
  CHECK(profile::busy_time(runs, step_ends).with_gaps_ns == 45);
  CHECK(profile::busy_time(runs, {}).with_gaps_ns == 115);
  CHECK(profile::busy_time({}, step_ends).with_gaps_ns == 0);
}

}  // namespace
}  // namespace autotune
