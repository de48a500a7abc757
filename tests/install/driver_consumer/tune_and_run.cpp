// Builds a graph, tunes it into the store that the command line names, and runs the winner.
#include <autotune/driver.h>
#include <autotune/runtime.h>

#include <cstdio>

namespace at = autotune::api;

int main(int argc, char** argv) try {
  at::Graph graph("sum_of_squares");
  graph.symbol({"T", 1, 64});
  const at::Value x = graph.input("x", at::DType::F32, {"T", 3});
  graph.output("y", graph.node("sum", {graph.node("pow", {x, 2})}, {{"dim", -1}}));
  const at::Op op = graph.finish();

  const at::Settings settings{.store = argc > 1 ? argv[1] : ""};
  at::TuneOptions options{.trials = 2, .dims = {{"T", {8}}}};
  options.on_progress = [](const at::Progress& now) { std::fprintf(stderr, "%d trials\n", now.trials); };
  const at::Result result = at::tune(op, settings, options).front();
  std::fprintf(stderr, "best: %g ns\n", result.top.front().time_ns);

  float rows[2][3] = {{1, 2, 3}, {4, 5, 6}}, sums[2];
  std::int64_t shape[] = {2, 3};
  const DLTensor input{rows, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 0};
  const DLTensor output{sums, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape, nullptr, 0};
  AutotuneOpenOptions open = AUTOTUNE_OPEN_OPTIONS_INIT;
  open.store = settings.store.c_str();
  AutotuneKernel* kernel = nullptr;
  AutotuneStatus status = autotune_open(op.id().c_str(), &open, &kernel);
  if (status == AUTOTUNE_OK) status = autotune_run(kernel, &input, 1, &output, 1, nullptr);
  autotune_close(kernel);
  if (status == AUTOTUNE_OK) {
    std::printf("%g %g\n", sums[0], sums[1]);
  } else {
    std::fprintf(stderr, "%s\n", autotune_last_error());
  }
  return status;
} catch (const at::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return static_cast<int>(error.kind());
}
