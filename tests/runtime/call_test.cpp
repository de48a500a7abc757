#include <autotune/runtime.h>
#include <doctest/doctest.h>

#include <array>
#include <random>
#include <set>

#include "runtime/kernel/dlpack_types.h"
#include "runtime/kernel/symbol_solver.h"
#include "toy_store.h"

namespace autotune {
namespace {

using Sizes = std::vector<std::int64_t>;

struct View {
  float* data;
  Sizes shape;
  Sizes strides;

  DLTensor tensor() {
    return {data,
            {kDLCPU, 0},
            static_cast<int>(shape.size()),
            to_dlpack(DType::F32),
            shape.data(),
            strides.empty() ? nullptr : strides.data(),
            0};
  }
};

struct ToyCall {
  ToyCall() {
    x.fill(2);
    toy.store.commit(toy.draft({7}));
    reopen();
  }
  ~ToyCall() { autotune_close(kernel); }
  ToyCall(const ToyCall&) = delete;
  ToyCall& operator=(const ToyCall&) = delete;

  void reopen() {
    autotune_close(kernel);
    AutotuneOpenOptions open = AUTOTUNE_OPEN_OPTIONS_INIT;
    open.store = toy.store.root().c_str();
    open.threads = 1;
    REQUIRE(autotune_open("layers_0_toy", &open, &kernel) == AUTOTUNE_OK);
  }

  void set_rows(int rows) { x_view.shape[0] = y_view.shape[0] = rows; }
  AutotuneStatus run() { return autotune_run(kernel, inputs, 2, &output, 1, &options); }
  std::string refusal() {
    CHECK(run() == AUTOTUNE_ERROR_ARGUMENT);
    CHECK(y[0] == 0);
    return autotune_last_error();
  }

  ToyStore toy;
  AutotuneKernel* kernel = nullptr;
  std::array<float, 256> x{}, y{};
  std::array<float, 4> weight = {1, 2, 3, 4};
  View x_view{x.data(), {3, 4}, {4, 1}}, weight_view{weight.data(), {4}}, y_view{y.data(), {3, 4}};
  DLTensor inputs[2] = {x_view.tensor(), weight_view.tensor()}, output = y_view.tensor();
  AutotuneRunOptions options = AUTOTUNE_RUN_OPTIONS_INIT;
};

TEST_CASE_FIXTURE(ToyCall, "a kernel describes itself and runs") {
  CHECK(autotune_kernel_info(kernel)->name == std::string("layers.0/Toy"));
  CHECK(autotune_input_info(kernel, 1)->constant == 1);
  CHECK(autotune_input_info(kernel, 2) == nullptr);
  CHECK(autotune_symbol_info(kernel, 0)->max == 64);
  View described{nullptr, {0, 0}, {0, 0}};
  DLTensor tensor = described.tensor();
  REQUIRE(autotune_describe_output(kernel, inputs, 2, nullptr, 0, &tensor) == AUTOTUNE_OK);
  CHECK((described.shape == Sizes{3, 4} && described.strides == Sizes{4, 1}));
  REQUIRE(run() == AUTOTUNE_OK);
  CHECK((y[0] == 9 && y[11] == 15 && y[12] == 0));

  x[5] = -1;
  CHECK(run() == AUTOTUNE_ERROR_KERNEL);
  CHECK(autotune_last_error() == std::string("layers.0/Toy: an index is out of range"));
  set_rows(0);
  inputs[0].data = output.data = nullptr;
  CHECK(run() == AUTOTUNE_OK);
}

TEST_CASE_FIXTURE(ToyCall, "a wrong argument is named, and nothing is written") {
  const auto refuses = [&](const std::string& message, auto& field, auto wrong) {
    const auto right = std::exchange(field, wrong);
    CHECK(doctest::String(refusal().c_str()) == doctest::Contains(message.c_str()));
    field = right;
  };
  refuses("input 'weight' has dtype f64, but the op needs f32", inputs[1].dtype, to_dlpack(DType::F64));
  refuses("input 'x' has shape [3], but the op needs [T, 4]", inputs[0].ndim, 1);
  refuses("output 'y' has shape [2, 4], but the op needs [T, 4] with T = 3", y_view.shape[0], 2);
  refuses("with T from 0 to 64", x_view.shape[0], 65);
  refuses("input 'x' has strides [8, 1], but the op needs [4, 1]", x_view.strides[0], 8);
  refuses("input 'x' is on a CUDA device", inputs[0].device.device_type, kDLCUDA);
  refuses("input 'x' is not aligned", inputs[0].byte_offset, 2);
  refuses("input 'x' has no data", inputs[0].data, nullptr);
  refuses("output 'y' overlaps input 'x'", output.data, &x[11]);
  refuses("`kernel` is null", kernel, nullptr);
  CHECK(autotune_run(kernel, inputs, 1, &output, 1, nullptr) == AUTOTUNE_ERROR_ARGUMENT);
  CHECK(autotune_last_error() == std::string("the kernel takes 2 inputs (x, weight), but got 1"));

  AutotuneOpenOptions open = AUTOTUNE_OPEN_OPTIONS_INIT;
  open.store = toy.store.root().c_str();
  AutotuneKernel* missing = nullptr;
  CHECK(autotune_open("other", &open, &missing) == AUTOTUNE_ERROR_NOT_FOUND);

  set_rows(1);
  x_view.strides[0] = 999;  // of a dimension of one element
  CHECK(run() == AUTOTUNE_OK);
}

TEST_CASE_FIXTURE(ToyCall, "the caller may bring the workspace and the threads") {
  std::size_t bytes = 0;
  REQUIRE(autotune_workspace_bytes(kernel, inputs, 2, nullptr, &bytes) == AUTOTUNE_OK);
  alignas(AUTOTUNE_BUFFER_ALIGNMENT) float scratch[16] = {};
  options.workspace = scratch;
  options.workspace_bytes = bytes - 1;
  CHECK(refusal() == "the workspace has 47 bytes, but the call needs 48");
  options.workspace_bytes = bytes;
  REQUIRE(run() == AUTOTUNE_OK);
  CHECK(scratch[11] == 8);

  // A pool that runs another call on the waiting thread must not disturb the first.
  options = AUTOTUNE_RUN_OPTIONS_INIT;
  ToyCall other;
  other.x.fill(100);
  options.pool = &other;
  options.parallel_for = [](void* pool, autotune_i32 count, AutotuneTask task, void* closure) {
    for (autotune_i32 index = 0; index < count; ++index) task(closure, index);
    static_cast<ToyCall*>(pool)->run();
  };
  REQUIRE(run() == AUTOTUNE_OK);
  CHECK((y[11] == 15 && other.y[11] == 407));
}

TEST_CASE_FIXTURE(ToyCall, "sizes go to the bucket that holds them, or the nearest") {
  std::filesystem::remove_all(toy.store.root());
  for (const int top : {4, 32}) {
    Commit commit = toy.draft({top});
    commit.bucket.low = {top / 2 + 1};
    commit.bucket.high = commit.bucket.tuned_at = {top};
    toy.store.commit(commit);
  }
  reopen();
  for (const auto& [rows, bucket] : {std::pair(1, 4), {4, 4}, {11, 4}, {12, 32}, {17, 32}, {64, 32}}) {
    set_rows(rows);
    REQUIRE(run() == AUTOTUNE_OK);
    CHECK(y[0] == 2 + bucket);
  }
}

TEST_CASE_FIXTURE(ToyCall, "a prepared kernel copies and packs its constants, and outlives its parent") {
  AutotuneKernel* prepared = nullptr;
  CHECK(autotune_prepare(kernel, inputs, 1, nullptr, &prepared) == AUTOTUNE_ERROR_ARGUMENT);
  REQUIRE(autotune_prepare(kernel, &inputs[1], 1, nullptr, &prepared) == AUTOTUNE_OK);
  autotune_close(std::exchange(kernel, prepared));
  std::ranges::fill(weight, -1);
  weight_view.shape[0] = -1;
  REQUIRE(autotune_run(kernel, inputs, 1, &output, 1, nullptr) == AUTOTUNE_OK);
  CHECK(y[3] == 1015);
}

TEST_CASE_FIXTURE(ToyCall, "values that ship with the op are bound and packed") {
  const float shipped[] = {10, 20, 30, 40};
  Commit commit = toy.draft({7});
  commit.values = {{reinterpret_cast<const char*>(shipped), sizeof shipped}};
  toy.store.commit(commit);
  reopen();
  CHECK(autotune_kernel_info(kernel)->input_count == 1);
  REQUIRE(autotune_run(kernel, inputs, 1, &output, 1, nullptr) == AUTOTUNE_OK);
  CHECK(y[3] == 1087);
}

// The symbols B and T of one tensor with these sizes and this outer stride.
Sizes solve(const std::vector<std::string>& sizes, Sizes shape, const std::string& stride = "1",
            std::int64_t seen_stride = 1, const std::int64_t* given = nullptr) {
  const std::vector<Symbol> symbols = {{"B", 1, 1000}, {"T", 0, std::int64_t{1} << 40}};
  TensorSpec spec{"x", DType::F32, {}, Shape(sizes.size(), 1)};
  for (const std::string& size : sizes) spec.shape.push_back(Size::parse(size, symbols));
  spec.strides[0] = Size::parse(stride, symbols);
  const Parameter parameter(spec, symbols, false);
  View view{nullptr, std::move(shape), Sizes(sizes.size(), seen_stride)};
  const DLTensor tensor = view.tensor(), *tensors = &tensor;
  const SymbolSolver solver(symbols, {&parameter, 1});
  Sizes low(2), high(2);
  solver.narrow(&tensors, given, low.data(), high.data());
  solver.require_solved(low.data(), high.data());
  return low;
}

TEST_CASE("symbols are inferred from sizes and strides") {
  CHECK(solve({"B*T", "T+1"}, {21, 8}) == Sizes{3, 7});
  CHECK(solve({"T*T", "1000 - B"}, {1 << 20, 10}) == Sizes{990, 1024});
  CHECK(solve({"B", "T // 2", "(T + 1) // 2"}, {1, 4, 5}) == Sizes{1, 9});
  CHECK(solve({"B", "4"}, {2, 4}, "2*T", 10) == Sizes{2, 5});
  CHECK_THROWS_WITH(solve({"B", "2*T"}, {1, 7}), doctest::Contains("but the op needs [B, 2*T]"));
  CHECK_THROWS_WITH(solve({"B*T"}, {12}), doctest::Contains("do not determine B"));
  const std::int64_t given[] = {4, AUTOTUNE_INFER};
  CHECK(solve({"B*T"}, {12}, "1", 1, given) == Sizes{4, 3});
}

TEST_CASE("views that share an element always overlap, and interleaved ones do not") {
  float memory[400];
  const auto overlap = [](View a, View b) { return may_share_bytes(a.tensor(), b.tensor()); };
  CHECK_FALSE(overlap({memory, {5, 4}, {8, 1}}, {memory + 4, {5, 4}, {8, 1}}));
  CHECK_FALSE(overlap({memory, {5, 4}, {8, 2}}, {memory + 1, {5, 4}, {8, 2}}));
  std::mt19937 random(2);
  for (int round = 0; round < 5000; ++round) {
    std::set<const float*> elements[2];
    const auto random_view = [&](std::set<const float*>& covered) {
      const auto pick = [&](int least, int count) {
        return least + static_cast<std::int64_t>(random() % count);
      };
      View view{memory + pick(100, 12), {pick(1, 4), pick(1, 4)}, {pick(-4, 9) * 3, pick(-2, 6)}};
      for (int i = 0; i < view.shape[0] * view.shape[1]; ++i) {
        covered.insert(view.data + i / view.shape[1] * view.strides[0] + i % view.shape[1] * view.strides[1]);
      }
      return view;
    };
    if (overlap(random_view(elements[0]), random_view(elements[1]))) continue;
    for (const float* element : elements[0]) REQUIRE_FALSE(elements[1].contains(element));
  }
}

}  // namespace
}  // namespace autotune
