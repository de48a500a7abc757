// <autotune/driver.h>, through the shared library alone.
#include <autotune/driver.h>
#include <doctest/doctest.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <thread>

namespace autotune::api {
namespace {

struct PrivateStore {
  PrivateStore() {
    REQUIRE(mkdtemp(folder.data()) != nullptr);
    setenv("AUTOTUNE_TIMING_LOCK", (folder + "/timing.lock").c_str(), 1);
    settings = {.store = folder + "/store", .threads = 1};
  }
  ~PrivateStore() { std::filesystem::remove_all(folder); }

  std::string folder = std::filesystem::temp_directory_path() / "autotune-api-XXXXXX";
  Settings settings;
};

Op softmax_of(std::int64_t width) {
  Graph graph("softmax_" + std::to_string(width));
  graph.output("y", graph.node("softmax", {graph.input("x", DType::F32, {8, width})}, {{"dim", 1}}));
  return graph.finish();
}

// "KIND: MESSAGE", with the kind as its number.
template <typename Job>
std::string failure_of(const Job& job) {
  try {
    job();
  } catch (const Error& error) {
    return std::to_string(static_cast<int>(error.kind())) + ": " + error.what();
  }
  return "none";
}

TEST_CASE("sources are built from strings, and then come from the cache") {
  const PrivateStore store;
  Sources sources{"twice", "struct Tiling { int n; };", "int plan() { return 1; }",
                  "#include \"tiling_data.h\"\nint run() { return Tiling AUTOTUNE_TILING.n; }", "n=3"};
  const Compiled first = compile_sources(sources, store.settings),
                 again = compile_sources(sources, store.settings);
  CHECK((first.origin == "given" && again.origin == "cache" && first.library == again.library));
  sources.tiling = "n=4";
  CHECK(compile_sources(sources, store.settings).library != first.library);
  sources.kernel = "broken";
  CHECK(failure_of([&] { compile_sources(sources, store.settings); }).starts_with("1: "));
}

TEST_CASE("a batch gives its results in order") {
  const PrivateStore store;
  const Op spec = Op::parse(
      R"({"files": {"k.c": "void one(int* y) { *y = 1; }"}, "kernel": {"source": "k.c", "entry": "one"},
                                "args": {"y": {"shape": [1], "write_only": true}}})");
  const std::vector<Op> ops = {softmax_of(3), spec, softmax_of(5)};
  const std::vector<Result> results = tune(ops, store.settings, {.topn = 1, .trials = 1});
  const std::vector<Compiled> compiled = compile(ops, store.settings);
  for (std::size_t i = 0; i < ops.size(); ++i) {
    CHECK(results.at(i).op_id == ops[i].id());
    CHECK(compiled.at(i).library == compile(ops[i], store.settings).library);
  }
  CHECK(failure_of([&] { compile(ops, store.settings, {.config = "NONE=1"}); }).starts_with("2: "));
}

TEST_CASE("select goes by the lines that were timed again") {
  CHECK(select("a # 1\nb # 2\nd # 9\n").at(0).config == "a");
  CHECK(select("a # 1\nb # 2\nd # 9\na # 6\nb # 5\nd # 9\n", 1).at(0).time == 5);
}

TEST_CASE("a graph that is built is the op that its JSON is") {
  Graph graph("Block");
  graph.symbol({"T", 1, 32});
  const Value x = graph.input("x", DType::BF16, {"T", 16}, {.strides = Shape{32, 1}});
  const Value bias = graph.input("bias", DType::F32, {16}, {.constant = true, .range = {{0, 1}}});
  const Value normed = graph.node("layer_norm", {x, std::nullopt, bias}, {{"eps", 1e-6}});
  const Value heads = graph.node("reshape", {graph.node("div", {normed, "T"})}, {{"shape", {"T", 2, -1}}});
  const Value peak = graph.node("amax", {heads}, {{"dim", {0, 2}}, {"keepdim", true}});
  CHECK(heads.shape() == Shape{"T", 2, 8});
  CHECK(heads.dtype() == DType::BF16);
  graph.output("normed", normed, {.into = "x"});
  graph.output("peak", graph.node("cast", {peak}, {{"dtype", DType::F16}}));
  const Op op = graph.finish();

  CHECK(op.id() == Op::parse(R"({"symbols": {"T": {"max": 32}},
    "inputs": [{"name": "x", "dtype": "bf16", "shape": ["T", 16], "strides": [32, 1]},
               {"name": "bias", "dtype": "f32", "shape": [16], "constant": true}],
    "nodes": [{"name": "n", "op": "layer_norm", "args": ["x", null, "bias"], "eps": 1e-6},
              {"name": "d", "op": "div", "args": ["n", "T"]},
              {"name": "h", "op": "reshape", "args": ["d"], "shape": ["T", 2, -1]},
              {"name": "p", "op": "amax", "args": ["h"], "dim": [0, 2], "keepdim": true},
              {"name": "c", "op": "cast", "args": ["p"], "dtype": "f16"}],
    "outputs": [{"name": "n", "into": "x"}, "c"]})")
                       .id());
  CHECK(op.name() == "Block");
  CHECK(op.symbols().at(0).max == 32);
  CHECK(op.inputs().at(1).constant);
  CHECK(op.outputs().at(0).strides == Shape{32, 1});
  CHECK(op.outputs().at(1).shape == Shape{1, 2, 1});
}

TEST_CASE("a mistake is named where it is made, and the graph goes on") {
  Graph graph("g");
  Graph other("other");
  const Value x = graph.input("x", DType::U8, {4, 2});
  const Value stranger = other.input("z", DType::U8, {2});
  CHECK(failure_of([&] { graph.node("sofmax", {x}); }) ==
        "2: node 'sofmax_1': unknown op 'sofmax'; did you mean 'softmax'?");
  CHECK(failure_of([&] { graph.node("add", {x, stranger}); }).ends_with("'z' (u8[2]) is of another graph"));
  CHECK(failure_of([&] { graph.node("sum", {x}, {{"dim", 0}, {"dim", 1}}); }).ends_with("given twice"));
  CHECK(failure_of([&] { graph.input("w", DType::F32, {"N"}); }).starts_with("2: input 'w'"));
  CHECK(failure_of([&] { graph.embed("w", {DType::U8, {2}, {}}); }).ends_with("u8[2] needs 2"));

  const Value table = graph.embed("table", {DType::U8, {2}, {std::byte{1}, std::byte{2}}});
  graph.output("y", graph.node("add", {x, table}));
  CHECK(graph.finish().inputs().size() == 1);
  CHECK(failure_of([&] { graph.node("neg", {x}); }).starts_with("2: the graph is finished"));
  CHECK(failure_of([] { Op::read("absent.json"); }).starts_with("2: absent.json"));
}

TEST_CASE_FIXTURE(PrivateStore, "compile gives a library, and commits nothing") {
  const Op op = Op::read("configs/ops/softmax.json");
  const Compiled compiled = compile(op, settings);
  CHECK(compiled.library.starts_with("\177ELF"));
  CHECK(compiled.origin == "default");
  CHECK(!compiled.config.empty());
  CHECK(!std::filesystem::exists(settings.store));
  CHECK(failure_of([&] { compile(op, settings, {.config = "rank:1"}); }).starts_with("1: "));
  CHECK(failure_of([&] { compile(op, {.target = "abacus"}); }).starts_with("2: unknown target"));
}

TEST_CASE_FIXTURE(PrivateStore, "threads tune at once, and only one searches each op") {
  const Op ops[] = {softmax_of(24), softmax_of(40)};
  std::atomic<int> strays = 0;
  std::vector<std::future<Result>> calls;
  calls.reserve(4);
  for (int i = 0; i < 4; ++i) {
    calls.push_back(std::async(std::launch::async, [&, i] {
      const std::thread::id caller = std::this_thread::get_id();
      const auto on_progress = [&](const Progress& now) {
        strays += now.name != ops[i % 2].name();
        strays += std::this_thread::get_id() != caller;
      };
      return tune(ops[i % 2], settings, {.topn = 2, .trials = 2, .on_progress = on_progress}).at(0);
    }));
  }
  int searches[2] = {};
  for (int i = 0; i < 4; ++i) {
    const Result result = calls[i].get();
    CHECK(result.op_id == ops[i % 2].id());
    CHECK(std::filesystem::exists(result.top.at(0).library));
    searches[i % 2] += !result.cached;
  }
  CHECK(searches[0] == 1);
  CHECK(searches[1] == 1);
  CHECK(strays == 0);
}

TEST_CASE_FIXTURE(PrivateStore, "a search that is cancelled, or whose callback throws, is resumed") {
  const Op op = softmax_of(56);
  int trials = 0;
  Settings impatient = settings;
  impatient.cancelled = [&] { return trials >= 2; };
  TuneOptions options{.budget_seconds = 1000,
                      .on_progress = [&](const Progress& now) { trials = now.trials; }};
  CHECK(failure_of([&] { tune(op, impatient, options); }).starts_with("130: "));

  options.on_progress = [](const Progress&) { throw std::length_error("the caller's own"); };
  CHECK_THROWS_AS(tune(op, settings, options), std::length_error);

  int reported = 0;
  const Result result =
      tune(op, settings, {.trials = 1, .on_result = [&](const Result&) { ++reported; }}).at(0);
  CHECK(!result.cached);
  CHECK(result.trials >= 2);
  CHECK(reported == 1);
}

}  // namespace
}  // namespace autotune::api
