// What the runtime adds to a kernel: `runtime_costs STORE OP`, for a committed op that is small.
#include <autotune/runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <functional>

#include "runtime/base/aligned_buffer.h"
#include "runtime/kernel/kernel.h"
#include "runtime/system/thread_pool.h"

namespace {

std::size_t allocations = 0;

// The median time of each body, over interleaved rounds.
std::vector<double> median_ns(const std::vector<std::function<void()>>& bodies, int calls) {
  constexpr int kRounds = 41;
  std::vector<std::vector<double>> times(bodies.size());
  for (int round = 0; round < kRounds; ++round) {
    for (std::size_t i = 0; i < bodies.size(); ++i) {
      const auto start = std::chrono::steady_clock::now();
      for (int call = 0; call < calls; ++call) bodies[i]();
      const std::chrono::duration<double, std::nano> spent = std::chrono::steady_clock::now() - start;
      times[i].push_back(spent.count() / calls);
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& list : times) {
    std::sort(list.begin(), list.end());
    medians.push_back(list[kRounds / 2]);
  }
  return medians;
}

// Zeroed tensors for every input and output, at the sizes of the first bucket.
struct Operands {
  explicit Operands(const autotune::Kernel& kernel) {
    const std::int64_t* symbols = kernel.build().manifest.buckets[0].tuned_at.data();
    const std::size_t inputs = kernel.passed_inputs().size();
    for (std::size_t i = 0; i < inputs + kernel.signature().outputs.size(); ++i) {
      const autotune::Parameter& parameter = i < inputs ? kernel.input(i) : kernel.output(i - inputs);
      const std::size_t rank = parameter.dimensions().size();
      std::int64_t* layout = layouts.emplace_back(2 * rank).data();
      DLTensor tensor{.device = {kDLCPU, 0}, .shape = layout, .strides = layout + rank};
      parameter.describe(symbols, tensor);
      const std::size_t bytes = parameter.check_layout(tensor, symbols).end + 1;
      tensor.data = std::memset(buffers.emplace_back(bytes).data(), 0, bytes);
      if (const auto into = parameter.spec().into) tensor.data = args[*into];
      tensors.push_back(tensor);
      args.push_back(tensor.data);
    }
  }

  std::vector<std::vector<std::int64_t>> layouts;
  std::vector<autotune::AlignedBuffer> buffers;
  std::vector<DLTensor> tensors;
  std::vector<void*> args;
};

void require_ok(AutotuneStatus status) {
  if (status != AUTOTUNE_OK) autotune::bad_input("{}", autotune_last_error());
}

void measure(const char* store, const char* op) {
  const AutotuneOpenOptions options{sizeof options, store, 1};
  AutotuneKernel* opened = nullptr;
  const auto open = [&] {
    autotune_close(opened);
    require_ok(autotune_open(op, &options, &opened));
  };
  fmt::print("open and close: {:.0f} us\n", median_ns({open}, 5)[0] / 1e3);

  const autotune::Kernel kernel(autotune::load_build(autotune::Store(store), op, {}), 1);
  if (!kernel.build().values.empty()) autotune::bad_input("take an op that ships no values");
  const Operands operands(kernel);
  const autotune::Route& route = kernel.build().routes[0];
  const autotune::AlignedBuffer workspace(route.tiling.needs.workspace_bytes);
  const AutotuneKernelContext alone = autotune::cpu_context(1), pair = autotune::cpu_context(2);
  const std::size_t inputs = kernel.passed_inputs().size(), outputs = operands.tensors.size() - inputs;
  const auto direct = [&] {
    route.library->descriptor().run(operands.args.data(), route.tiling.data(), workspace.data(), nullptr,
                                    &alone);
  };
  const auto checked = [&] {
    require_ok(
        autotune_run(opened, operands.tensors.data(), inputs, &operands.tensors[inputs], outputs, nullptr));
  };
  // As a model's are: each has its own state, and all share one watch on the store.
  std::vector<AutotuneKernel*> crowd(500);
  for (AutotuneKernel*& one : crowd) require_ok(autotune_open(op, &options, &one));
  const auto in_turn = [&, next = std::size_t{0}]() mutable {
    require_ok(autotune_run(crowd[next], operands.tensors.data(), inputs, &operands.tensors[inputs], outputs,
                            nullptr));
    if (++next == crowd.size()) next = 0;
  };
  const std::vector<double> calls = median_ns({direct, checked, in_turn}, 10000);
  for (AutotuneKernel* one : crowd) autotune_close(one);
  const std::size_t before = allocations;
  checked();
  const std::size_t allocated = allocations - before;
  fmt::print("direct call: {:.0f} ns\nautotune_run: {:.0f} ns, {} allocations\n", calls[0], calls[1],
             allocated);
  fmt::print("autotune_run of {} open kernels in turn: {:.0f} ns\n", crowd.size(), calls[2]);

  const auto fork_join = [&] { pair.parallel_for(pair.pool, 2, [](void*, autotune_i32) {}, nullptr); };
  fmt::print("fork and join of 2 threads: {:.0f} ns\n", median_ns({fork_join}, 2000)[0]);
  autotune_close(opened);
}

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

int main(int argc, char** argv) {
  try {
    if (argc != 3) autotune::bad_input("usage: runtime_costs STORE OP");
    measure(argv[1], argv[2]);
    return 0;
  } catch (const autotune::Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
