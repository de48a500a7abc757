// The pipeline, on a hand-written kernel whose FAULT knob picks a way to misbehave.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "codegen/graph/read_json.h"
#include "driver/jobs/plan_round.h"
#include "driver/jobs/tune.h"
#include "driver/measure/testbed.h"
#include "runtime/base/error.h"
#include "tuner/log/log.h"

namespace autotune::driver {
namespace {

using tuner::Status;

constexpr std::string_view kNegate = R"({"name": "negate",
  "inputs": [{"name": "x", "dtype": "f32", "shape": [4, 8], "constant": true}],
  "nodes": [{"name": "y", "op": "neg", "args": ["x"]}],
  "outputs": [{"name": "y", "strides": [16, 1]}]})";

struct Fault {
  const char* code;  // runs after the right answer has been written
  Status status;
  const char* message;
  bool needs_rigour = false;
};

const Fault kFaults[] = {
    {"", Status::Ok, ""},
    {"for (int i = 0; i < 50000; ++i) write(1, \"chatter\", 7)", Status::Ok, ""},
    {"abort()", Status::Crash, "Aborted"},
    {"exit(0)", Status::Crash, "exited with status 0"},
    {"write(3, \"not a message at all\", 20)", Status::Crash, ""},
    {"for (;;) pause()", Status::Timeout, "still running"},
    {"for (;;) *static_cast<volatile char*>(malloc(1 << 28)) = 1", Status::Crash, "Segmentation fault"},
    {"y[17] += 1", Status::Wrong, "1 of 32 elements of output 'y'"},
    {"y[55] = last", Status::Wrong, "[3, 7]"},
    {"y[56] = 0", Status::Wrong, "past the end of output 'y'"},
    {"y[-1] = 0", Status::Wrong, "before the start of output 'y'"},
    {"y[8] = 0", Status::Wrong, "between the elements of output 'y'"},
    {"x[3] = 0", Status::Wrong, "wrote to input 'x'"},
    {"y[0] += *static_cast<float*>(workspace)", Status::Wrong, "[0, 0]"},
    {"static_cast<char*>(workspace)[64] = 0", Status::Wrong, "past the end of the workspace"},
    {"if (packed) y[0] += 1", Status::Wrong, "[0, 0]"},
    {"if (!packed) y[0] += 1", Status::Wrong, "[0, 0]"},
    {"return AUTOTUNE_KERNEL_BAD_INDEX", Status::Wrong, "index"},
    {"last = x[40]", Status::Crash, "past the end of input 'x'", true},
    {"last = x[-1]", Status::Crash, "before the start of input 'x'", true},
    {"if (reinterpret_cast<long>(x) % 16) abort()", Status::Crash, "Aborted", true},
};

class FaultySource : public KernelSource {
 public:
  explicit FaultySource(std::vector<tuner::Value> faults) : faults_(std::move(faults)) {}

  tuner::Space space(const SymbolValues&) const override {
    return tuner::Space(
        {{"FAULT", tuner::KnobKind::Tiling, faults_}, {"BROKEN", tuner::KnobKind::Variant, {false, true}}});
  }

  codegen::Sources sources(const tuner::Config& config, codegen::TilingMode) const override {
    std::string cases;
    for (std::size_t i = 0; i < std::size(kFaults); ++i)
      cases += fmt::format("case {}: {}; break;\n", i, kFaults[i].code);
    const bool broken = std::get<bool>(config.at("BROKEN"));
    return {.device = R"(#include "autotune/kernel_abi.h"
extern "C" { void abort(); void exit(int); int pause(); long write(int, const void*, unsigned long);
             void* malloc(unsigned long); void missing_function(); }
using Context = AutotuneKernelContext;
static int tiling(const autotune_i64*, const autotune_i64* knobs, void* out, AutotuneKernelNeeds* needs) {
  *static_cast<autotune_i64*>(out) = knobs[0];
  *needs = {64, 64};
  return 0;
}
static int prepare(void* const*, const void*, void*, const Context*) { return 0; }
static int run(void* const* args, const void* fault, void* workspace, const void* packed, const Context*) {
  volatile float *x = static_cast<float*>(args[0]), *y = static_cast<float*>(args[1]), last = y[55];
  for (int i = 0; i < 32; ++i) y[i / 8 * 16 + i % 8] = -x[i];
  switch (*static_cast<const autotune_i64*>(fault)) {)" +
                      cases + "}\n" + (broken ? "missing_function();" : "") + R"(
  return 0;
}
static const char* const kKnobs[] = {"FAULT"};
extern "C" [[gnu::visibility("default")]] const AutotuneKernelDescriptor autotune_kernel_v1 = {
    1, 8, 0, 1, kKnobs, tiling, prepare, run};)"};
  }

  std::vector<std::string> compiler_flags() const override { return {"-std=c++20", "-w"}; }

 private:
  std::vector<tuner::Value> faults_;
};

class FaultyOp : public Op {
 public:
  explicit FaultyOp(const std::vector<std::int64_t>& faults,
                    std::unique_ptr<Op> right = make_graph_op(codegen::read_graph_json(kNegate, "test")))
      : Op(right->info()), right_(std::move(right)), faults_(faults.begin(), faults.end()) {}

  std::unique_ptr<KernelSource> kernel_source(const Target&,
                                              const codegen::GeneratorOptions&) const override {
    return std::make_unique<FaultySource>(faults_);
  }
  std::vector<Tensor> sample_inputs(const SymbolValues& sizes, std::uint64_t seed) const override {
    return right_->sample_inputs(sizes, seed);
  }
  std::vector<codegen::Expected> expected(const SymbolValues& sizes,
                                          std::span<const Tensor> inputs) const override {
    return right_->expected(sizes, inputs);
  }
  Work work(const SymbolValues& sizes) const override { return right_->work(sizes); }
  std::string stored_source() const override { return right_->stored_source(); }

 private:
  std::unique_ptr<Op> right_;
  std::vector<tuner::Value> faults_;
};

struct PrivateStore {
  PrivateStore() { setenv("AUTOTUNE_TIMING_LOCK", (folder.path() + "/lock").c_str(), 1); }

  ScratchFolder folder;
  Settings settings{.store = folder.path() + "/store", .threads = 1, .timeout_seconds = 0.5};
};

Workload with_faults(const std::vector<std::int64_t>& faults) {
  return Workload(std::make_unique<FaultyOp>(faults));
}

TEST_CASE_FIXTURE(PrivateStore, "each way for a kernel to misbehave has its verdict, and spoils no other's") {
  const FaultyOp op({0});
  Builder builder(op, settings);
  const tuner::Config sound = {{"BROKEN", false}};
  const Library library = builder.build({&sound, 1}, codegen::TilingMode::Runtime).front();
  REQUIRE_MESSAGE(library.verdict.ok(), library.verdict.message);
  const auto testbed = Testbed::with_samples(builder, {});

  for (std::int64_t i = 0; i < std::ssize(kFaults); ++i) {
    const Fault& fault = kFaults[i];
    const auto rigour = fault.needs_rigour ? Testbed::Rigour::Thorough : Testbed::Rigour::Quick;
    const tuner::Verdict verdict = testbed->verify({library.path, {{"FAULT", i}}}, rigour);
    INFO(std::string(fault.code), " gave ", verdict.message);
    CHECK(verdict.status == fault.status);
    CHECK(verdict.message.find(fault.message) != std::string::npos);
    CHECK(testbed->verify({library.path, {{"FAULT", std::int64_t{0}}}}, Testbed::Rigour::Thorough).ok());
  }
}

TEST_CASE_FIXTURE(PrivateStore, "a search logs its failures, and commits only what passed every check") {
  // The default crashes, and fault 20 shows only in the final round's checks.
  const TuneResult result = tune(with_faults({2, 5, 7, 20, 0}), settings, {.topn = 0, .trials = 100}).front();
  REQUIRE(result.top.size() == 1);
  CHECK(tuner::to_text(result.top.front().config) == "BROKEN=false FAULT=0");
  CHECK(result.failed.compile == 5);
  CHECK(result.failed.timeout == 1);
  CHECK(result.failed.wrong == 1);
  CHECK(std::isnan(result.default_ns));

  int crashes = 0;
  for (const tuner::Trial& trial : tuner::Log(Store(settings.store).database_path()).trials(result.key)) {
    crashes += trial.verdict.status == Status::Crash ? 1 : 0;
    if (trial.verdict.status == Status::Compile)
      CHECK(trial.verdict.message.find("missing_function") != std::string::npos);
  }
  CHECK(crashes == 2);
}

TEST_CASE_FIXTURE(PrivateStore, "of threads that race to tune one op, one searches") {
  const Workload op = with_faults({0});
  std::vector<TuneResult> results(3);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (TuneResult& result : results)
      threads.emplace_back([&] { result = tune(op, settings, {.trials = 1}).front(); });
  }
  CHECK(std::ranges::count(results, false, &TuneResult::cached) == 1);
}

TEST_CASE_FIXTURE(PrivateStore, "cancelling ends a kernel that hangs") {
  int polls = 0;
  settings.timeout_seconds = 1000;
  settings.cancelled = [&] { return ++polls > 20; };
  CHECK_THROWS_WITH_AS(tune(with_faults({5}), settings), "interrupted", Error);
}

TEST_CASE_FIXTURE(PrivateStore, "a finalist that wins in whole runs becomes rank 1 in the store") {
  const Workload op(make_graph_op(codegen::read_graph_json(kNegate, "negate")));
  const TuneResult searched = tune(op, settings, {.topn = 3, .trials = 3}).front();
  Builder model(op.whole(), settings);
  const std::vector<RankedResult> finalists = plan_finalists(model, searched, true, std::nullopt);
  REQUIRE(finalists.size() == 3);
  promote(Builder(op.whole(), settings), {}, searched, finalists[2]);
  const TuneResult stored = tune(op, settings, {.topn = 3, .trials = 3}).front();
  CHECK(stored.cached);
  CHECK(stored.top.size() == 3);
  CHECK((stored.top[0].config == searched.top[2].config));
  CHECK((stored.top[1].config == searched.top[0].config));
}

Signature rows_of(const std::vector<Symbol>& symbols, std::int64_t width) {
  Shape shape = {width};
  for (const Symbol& symbol : symbols) shape.push_back(Size::of(symbol));
  return {symbols, {{"x", DType::F32, shape, row_major_strides(shape)}}};
}

TEST_CASE("the buckets of one symbol are its powers of two, and cover its range once") {
  for (const auto& [low, high, count] :
       {std::tuple{1, 1024, 11}, {0, 1000, 11}, {100, 300, 3}, {5, 7, 1}, {0, 1, 1}}) {
    const std::vector<SizeBucket> buckets = plan_buckets(rows_of({{"T", low, high}}, 8), {});
    CHECK(buckets.size() == count);
    for (int size = low; size <= high; ++size) {
      CHECK(std::ranges::any_of(
          buckets, [&](const SizeBucket& one) { return one.low[0] <= size && size <= one.high[0]; }));
    }
  }
}

TEST_CASE("several symbols get the points asked for, never their grid, and never more than can be tuned") {
  const Signature signature = rows_of({{"B", 1, 1 << 20}, {"T", 1, 1 << 20}}, 1024);
  REQUIRE(plan_buckets(signature, {}).size() == 1);
  CHECK(tensor_bytes(signature, choose_sizes(signature, {})) <= 512 << 20);
  const std::vector<SizeBucket> asked = plan_buckets(signature, {{"B", {1, 4}}, {"T", {128, 512}}});
  REQUIRE(asked.size() == 2);
  CHECK(sizes_text(asked[1].sizes) == "B=4 T=512");
  CHECK_THROWS_AS(plan_buckets(signature, {{"B", {1, 2}}, {"T", {1, 2, 3}}}), Error);
  CHECK_THROWS_AS(plan_buckets(signature, {{"B", {0}}}), Error);
}

}  // namespace
}  // namespace autotune::driver
