#include <autotune/runtime.h>
#include <doctest/doctest.h>

#include <array>

#include "runtime/base/aligned_buffer.h"
#include "runtime/kernel/dlpack_types.h"
#include "runtime/store/plan.h"
#include "toy_store.h"

namespace autotune {
namespace {

// The toy op three times over, through two buffers. Its places are x, the weight, y and the buffers.
struct ToyModel {
  ToyModel() {
    x.fill(1);
    toy.store.commit(toy.draft({7}));
    plan.buffer_bytes.assign(2, Size::of(plan.symbols[0]) * 16);
  }
  ~ToyModel() { autotune_close(kernel); }
  ToyModel(const ToyModel&) = delete;
  ToyModel& operator=(const ToyModel&) = delete;

  AutotuneStatus commit_and_open(const std::string& plan_text) {
    const std::array<float, 4> weight{1, 2, 3, 4};
    Commit commit = toy.draft({0});
    commit.build.pieces = {commit.op.id};
    commit.op.id = hash_text("model");
    commit.op.name = commit.alias = "model";
    commit.libraries = {plan_text};
    commit.values = {{reinterpret_cast<const char*>(weight.data()), sizeof weight}};
    toy.store.commit(commit);
    AutotuneOpenOptions open = AUTOTUNE_OPEN_OPTIONS_INIT;
    open.store = toy.store.root().c_str();
    open.threads = 1;
    return autotune_open("model", &open, &kernel);
  }

  AutotuneStatus run() { return autotune_run(kernel, &input, 1, &output, 1, &options); }

  ToyStore toy;
  Plan plan{.symbols = toy_signature().symbols,
            .steps = {{0, {0}, {0, 1}, {3}}, {0, {0}, {3, 1}, {4}}, {0, {0}, {4, 1}, {2}}},
            .builds = {hash_text("build")}};
  AutotuneKernel* kernel = nullptr;
  std::array<float, 12> x{}, y{};
  std::array<std::int64_t, 2> shape{3, 4};
  DLTensor input{x.data(), {kDLCPU, 0}, 2, to_dlpack(DType::F32), shape.data()};
  DLTensor output{y.data(), {kDLCPU, 0}, 2, to_dlpack(DType::F32), shape.data()};
  AutotuneRunOptions options = AUTOTUNE_RUN_OPTIONS_INIT;
};

// The toy kernel adds 1000 to its bias when its weight is packed.
constexpr float kLastOfRow = ((1 * 4 + 1007) * 4 + 1007) * 4 + 1007;

TEST_CASE_FIXTURE(ToyModel, "a model runs its steps with packed weights, and passes their errors on") {
  REQUIRE(commit_and_open(write_plan(plan)) == AUTOTUNE_OK);
  CHECK(autotune_kernel_info(kernel)->input_count == 1);
  REQUIRE(run() == AUTOTUNE_OK);
  CHECK(y.back() == kLastOfRow);
  x[0] = -1;
  CHECK(run() == AUTOTUNE_ERROR_KERNEL);
}

TEST_CASE_FIXTURE(ToyModel, "a model's workspace holds its buffers and its largest step's") {
  REQUIRE(commit_and_open(write_plan(plan)) == AUTOTUNE_OK);
  std::size_t bytes = 0;
  REQUIRE(autotune_workspace_bytes(kernel, &input, 1, nullptr, &bytes) == AUTOTUNE_OK);
  CHECK(bytes == 64 + 64 + 48);
  const AlignedBuffer workspace(bytes);
  options.workspace = workspace.data();
  options.workspace_bytes = bytes - 1;
  CHECK(run() == AUTOTUNE_ERROR_ARGUMENT);
  CHECK(y.back() == 0);
  options.workspace_bytes = bytes;
  REQUIRE(run() == AUTOTUNE_OK);
  CHECK(y.back() == kLastOfRow);
}

TEST_CASE_FIXTURE(ToyModel, "a plan that is damaged, or does not fit its ops, is passed over") {
  std::string text;
  SUBCASE("cut short") { text = write_plan(plan).substr(0, 40); }
  SUBCASE("a later format") { text = R"({"format":2})"; }
  SUBCASE("no such place") { plan.steps[0].outputs = {5}; }
  SUBCASE("no such op") { plan.steps[1].op = 1; }
  SUBCASE("a weight that is no value") { plan.steps[2].inputs = {4, 0}; }
  CHECK(commit_and_open(text.empty() ? write_plan(plan) : text) == AUTOTUNE_ERROR_NOT_FOUND);
  CHECK(std::string(autotune_last_error()).find("the model's plan") != std::string::npos);
}

}  // namespace
}  // namespace autotune
