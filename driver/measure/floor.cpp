#include "driver/measure/floor.h"

#include <fmt/format.h>

#include <algorithm>

#include "driver/cuda/cuda_floor.h"
#include "driver/tensor_files/strided.h"
#include "runtime/base/error.h"

namespace autotune::driver {
namespace {

struct FloorForm {
  int step_bytes;  // of the largest tensor; the others keep pace in proportion
  int streams;     // places in each tensor that one thread works on in turn
  int prefetch_bytes;
  const char* description;
};

constexpr FloorForm kFloorForms[] = {
    {256, 1, 0, "256-byte steps"},
    {4096, 1, 0, "4 KiB steps"},
    {256, 1, 2048, "256-byte steps with prefetch"},
    {256, 4, 0, "4 streams"},
};

// Preceded by kVectorBytes, kInputs, kVectors[], kLargest and kFlops, and followed by the table of forms.
constexpr std::string_view kFloorLoops = R"(
#include "autotune/kernel_abi.h"
using i64 = autotune_i64;
typedef long long Vector __attribute__((vector_size(kVectorBytes)));
constexpr int kTensors = sizeof kVectors / sizeof *kVectors;
struct Tiling { i64 form, tasks; };
struct Call { void* const* args; Vector* sinks; i64 tasks; };

template <int T, bool Stream, int Prefetch>
[[gnu::always_inline]] inline void move(void* base, i64 first, i64 count, Vector& seen) {
  Vector* at = static_cast<Vector*>(base) + first;
#pragma GCC unroll 4
  for (i64 i = 0; i < count; ++i) {
    if (T < kInputs) {
      if (Prefetch) __builtin_prefetch(at + i + Prefetch / kVectorBytes);
      seen ^= at[i];
    } else if (Stream) {
#if defined(__clang__)
      __builtin_nontemporal_store(seen, at + i);
#elif defined(__AVX__)
      asm("vmovntdq %1, %0" : "=m"(at[i]) : "x"(seen));
#else
      at[i] = seen;
#endif
    } else {
      if (Prefetch) __builtin_prefetch(at + i + Prefetch / kVectorBytes, 1);
      at[i] = seen;
    }
  }
}

template <int StepBytes, int Streams, int Prefetch, bool Stream, int... T>
void task(void* closure, autotune_i32 index) {
  const Call& call = *static_cast<Call*>(closure);
  void* const base[] = {call.args[T]...};
  constexpr i64 kLine = 64 / kVectorBytes, kSteps = kLargest * kVectorBytes / StepBytes;
  // Each step moves whole cache lines of each tensor. What that leaves over comes last.
  static constexpr i64 kPerStep[] = {(kSteps ? kVectors[T] / kSteps / kLine * kLine : 0)...};
  const auto share = [&](i64 total, i64 part) { return total * part / call.tasks; };
  const i64 first = share(kSteps, index), end = share(kSteps, index + 1), run = (end - first) / Streams;
  Vector seen = Vector{} + (index + 1);
  for (i64 step = first; step < first + run; ++step) {
    for (int stream = 0; stream < Streams; ++stream) {
      (move<T, Stream, Prefetch>(base[T], (step + stream * run) * kPerStep[T], kPerStep[T], seen), ...);
    }
  }
  const i64 done = first + run * Streams;
  (move<T, Stream, 0>(base[T], done * kPerStep[T], (end - done) * kPerStep[T], seen), ...);
  static constexpr i64 kRest[] = {(kVectors[T] - kSteps * kPerStep[T])...};
  (move<T, Stream, 0>(base[T], kVectors[T] - kRest[T] + share(kRest[T], index),
                      share(kRest[T], index + 1) - share(kRest[T], index), seen), ...);
  call.sinks[index * 2 * kLine] = seen;
#ifdef __x86_64__
  if (Stream) __builtin_ia32_sfence();
#endif
}

// Enough independent sums to fill the pipelines, and few enough to stay in sixteen registers.
static void multiply(void* closure, autotune_i32 index) {
  typedef float Floats __attribute__((vector_size(kVectorBytes)));
  constexpr int kSums = 12;
  const Call& call = *static_cast<Call*>(closure);
  const Floats factor = Floats{} + 1.0f / (index + 2);
  Floats sums[kSums];
  for (int i = 0; i < kSums; ++i) sums[i] = factor * float(i);
  for (i64 left = kFlops / (2 * kSums * kVectorBytes / 4) / call.tasks; left > 0; --left) {
#pragma GCC unroll 12
    for (Floats& sum : sums) sum = sum * factor + factor;
  }
  for (int i = 1; i < kSums; ++i) sums[0] += sums[i];
  call.sinks[index * 128 / kVectorBytes] = (Vector)sums[0];
}
)";

constexpr std::string_view kFloorDescriptor = R"(
static autotune_i32 tiling(const i64*, const i64* knobs, void* out, AutotuneKernelNeeds* needs) {
  *static_cast<Tiling*>(out) = {knobs[0], knobs[1]};
  *needs = {knobs[1] * 128, 0};
  return AUTOTUNE_KERNEL_OK;
}
static autotune_i32 run(void* const* args, const void* data, void* workspace, const void*,
                        const AutotuneKernelContext* context) {
  const Tiling& tiling = *static_cast<const Tiling*>(data);
  Call call{args, static_cast<Vector*>(workspace), tiling.tasks};
  if (tiling.tasks == 1) kForms[tiling.form](&call, 0);
  else context->parallel_for(context->pool, tiling.tasks, kForms[tiling.form], &call);
  return AUTOTUNE_KERNEL_OK;
}
static const char* const kKnobs[] = {"FORM", "TASKS"};
extern "C" [[gnu::visibility("default")]] const AutotuneKernelDescriptor autotune_kernel_v1 = {
    AUTOTUNE_KERNEL_ABI_VERSION, sizeof(Tiling), kSymbols, 2, kKnobs, tiling, nullptr, run};
)";

// Each tensor's share of the work, rounded up into its guard zone.
std::vector<std::int64_t> vectors_to_move(const Op& op, const SymbolValues& sizes, int vector_bytes) {
  std::vector<std::int64_t> vectors = op.work(sizes).bytes;
  auto next = vectors.begin();
  for (const auto* tensors : {&op.signature().inputs, &op.signature().outputs}) {
    for (const TensorSpec& spec : *tensors) {
      const std::int64_t extent = strided_extent(evaluate(spec.shape, sizes), evaluate(spec.strides, sizes));
      *next = (std::min(*next, extent * byte_size(spec.dtype)) + vector_bytes - 1) / vector_bytes;
      ++next;
    }
  }
  return vectors;
}

}  // namespace

Floors build_floors(Builder& builder, const SymbolValues& sizes) {
  if (builder.target().is_cuda())
    return {build_cuda_floor(builder, vectors_to_move(builder.op(), sizes, 16))};
  const Signature& signature = builder.op().signature();
  const int vector_bytes = builder.target().cpu.vector_bytes;
  const std::vector<std::int64_t> vectors = vectors_to_move(builder.op(), sizes, vector_bytes);
  std::string tensors;
  for (std::size_t i = 0; i < vectors.size(); ++i) tensors += fmt::format(", {}", i);

  std::vector<FloorLoop> loops;
  std::string table;
  std::int64_t index = 0;
  const std::int64_t threads = builder.settings().threads;
  for (const FloorForm& form : kFloorForms) {
    for (const bool stream : {false, true}) {
      table += fmt::format("task<{}, {}, {}, {}{}>,\n", form.step_bytes, form.streams, form.prefetch_bytes,
                           stream, tensors);
      const auto add = [&](std::int64_t tasks) {
        loops.push_back({fmt::format("{}, {} stores, {} thread{}", form.description,
                                     stream ? "streaming" : "plain", tasks, tasks == 1 ? "" : "s"),
                         {"", {{"FORM", index}, {"TASKS", tasks}}}});
      };
      add(threads);
      if (index == 0 && threads > 1) add(1);  // a small op is not worth waking a thread for
      ++index;
    }
  }
  const auto flops = static_cast<std::int64_t>(builder.op().work(sizes).product_flops);
  const codegen::Sources sources{
      .device = fmt::format("constexpr int kVectorBytes = {}, kInputs = {}, kSymbols = {};\n"
                            "constexpr long long kVectors[] = {{{}}}, kLargest = {}, kFlops = {};\n"
                            "{}constexpr AutotuneTask kForms[] = {{\n{}multiply}};\n{}",
                            vector_bytes, signature.inputs.size(), signature.symbols.size(),
                            fmt::join(vectors, ", "), std::ranges::max(vectors), flops, kFloorLoops, table,
                            kFloorDescriptor)};
  const Library library = builder
                              .build({&sources, 1}, {"-std=c++20", "-O2", "-ffp-contract=fast",
                                                     "-fno-strict-aliasing", "-nostdinc", "-w"})
                              .front();
  if (!library.verdict.ok())
    fail(ErrorKind::WorkFailed, "the floor's loops do not compile: {}", library.verdict.message);
  for (FloorLoop& loop : loops) loop.kernel.library = library.path;
  Floors floors{std::move(loops)};
  if (flops > 0) floors.peak = Kernel{library.path, {{"FORM", index}, {"TASKS", threads}}};
  return floors;
}

}  // namespace autotune::driver
