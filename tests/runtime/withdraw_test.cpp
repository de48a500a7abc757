#include <doctest/doctest.h>

#include <array>
#include <chrono>
#include <thread>

#include "runtime/kernel/dlpack_types.h"
#include "runtime/kernel/kernel.h"
#include "toy_store.h"

namespace autotune {
namespace {

struct Withdrawing {
  Manifest commit(const std::vector<int>& biases, std::int64_t rows = 64) {
    Commit draft = toy.draft(biases);
    draft.bucket.high = draft.bucket.tuned_at = {rows};
    return toy.store.commit(draft);
  }

  // The config is spelt otherwise than in the manifest.
  void withdraw(int bias) {
    toy.store.withdraw(op_id, build_id, hash_text(toy.draft({bias}).libraries.front()),
                       fmt::format(R"({{"FORM": "rows", "BIAS": {}}})", bias));
  }

  Kernel open() const { return {load_build(toy.store, op_id, {}), 1}; }

  // The toy gives its BIAS for inputs of 0.
  static float bias_of(const Kernel& kernel) {
    std::array<float, 4> zeros{}, y{};
    std::int64_t shape[] = {1, 4};
    const DLDataType f32 = to_dlpack(DType::F32);
    const DLTensor inputs[] = {{zeros.data(), {kDLCPU, 0}, 2, f32, shape},
                               {zeros.data(), {kDLCPU, 0}, 1, f32, shape + 1}};
    const DLTensor output{y.data(), {kDLCPU, 0}, 2, f32, shape};
    kernel.run(inputs, {&output, 1}, {});
    return y[0];
  }

  ToyStore toy;
  const std::string op_id = hash_text("toy"), build_id = hash_text("build");
};

TEST_CASE_FIXTURE(Withdrawing, "a withdrawn kernel leaves every bucket, and the last takes its build") {
  commit({1, 2}, 8);
  commit({2, 1}, 16);
  const Manifest before = commit({1}, 64);
  withdraw(1);
  const Manifest after = toy.store.build(op_id, build_id).value();
  REQUIRE(after.buckets.size() == 2);
  for (const Bucket& bucket : after.buckets) {
    CHECK(bucket.ranking.size() == 1);
    CHECK(bucket.provisional == (bucket.tuned_at[0] == 8));
    CHECK(toy.store.is_intact(after, bucket));
  }
  CHECK_FALSE(path_exists(toy.store.library_path(before, before.buckets[2].ranking[0])));

  withdraw(1);
  CHECK(toy.store.build(op_id, build_id)->updated == after.updated);
  withdraw(2);
  CHECK(toy.store.builds(op_id).empty());
  CHECK_THROWS_AS(open(), NotFoundError);
}

TEST_CASE_FIXTURE(Withdrawing, "a server goes to the next rank, then fails, then takes up a new commit") {
  commit({1, 2});
  const Kernel kernel = open();
  withdraw(1);
  CHECK(kernel.refresh());
  CHECK(bias_of(kernel) == 2);

  // Its bucket is provisional now, so it watches.
  withdraw(2);
  const auto go_on_calling = [&] {
    for (int tries = 0; tries < 2000; ++tries) {
      bias_of(kernel);
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  };
  CHECK_THROWS_AS(go_on_calling(), NotFoundError);
  CHECK_FALSE(kernel.refresh());
  CHECK_THROWS_AS(bias_of(kernel), NotFoundError);

  commit({2});
  kernel.refresh();
  CHECK(bias_of(kernel) == 2);
}

TEST_CASE_FIXTURE(Withdrawing, "a static op that is final changes only when it is withdrawn") {
  const auto commit_static = [&](const std::vector<int>& biases) {
    Commit draft = toy.draft(biases);
    draft.op.signature.symbols.clear();
    draft.op.signature.inputs[0].shape = draft.op.signature.outputs[0].shape = {1, 4};
    draft.bucket.low = draft.bucket.high = draft.bucket.tuned_at = {};
    toy.store.commit(draft);
  };
  toy.library = STATIC_TOY_KERNEL;
  commit_static({1});
  const Kernel kernel = open();
  commit_static({2, 1});
  CHECK_FALSE(kernel.refresh());
  withdraw(1);
  for (int tries = 0; tries < 2000 && bias_of(kernel) != 2; ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  CHECK(bias_of(kernel) == 2);
}

TEST_CASE_FIXTURE(Withdrawing, "a bundle's kernel can be withdrawn") {
  commit({1, 2});
  publish_file(toy.store.root() + "/bundle.json", "{}");
  withdraw(1);
  CHECK(bias_of(open()) == 2);
}

}  // namespace
}  // namespace autotune
