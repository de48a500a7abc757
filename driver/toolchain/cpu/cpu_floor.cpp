// The floor on a CPU: loops that move an op's bytes in several ways, and one that only multiplies and adds.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "driver/toolchain/cpu/cpu_toolchain.h"
#include "runtime/text/words.h"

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
  // A tensor that starts within a line is moved from the start of that line.
  void* const base[] = {(void*)((i64)call.args[T] & -64)...};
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

}  // namespace

FloorSources cpu_floor(const FloorWork& work, int vector_bytes) {
  const std::vector<std::int64_t> vectors = work.vectors(vector_bytes);
  std::string tensors;
  for (std::size_t i = 0; i < vectors.size(); ++i) tensors += fmt::format(", {}", i);

  FloorSources floor{
      .flags = {"-std=c++20", "-O2", "-ffp-contract=fast", "-fno-strict-aliasing", "-nostdinc", "-w"}};
  std::string table;
  std::int64_t index = 0;
  for (const FloorForm& form : kFloorForms) {
    for (const bool stream : {false, true}) {
      table += fmt::format("task<{}, {}, {}, {}{}>,\n", form.step_bytes, form.streams, form.prefetch_bytes,
                           stream, tensors);
      const auto add = [&](std::int64_t tasks) {
        floor.loops.push_back({fmt::format("{}, {} stores, {}", form.description,
                                           stream ? "streaming" : "plain", count_text(tasks, "thread")),
                               {{"FORM", index}, {"TASKS", tasks}}});
      };
      add(work.threads);
      if (index == 0 && work.threads > 1) add(1);  // a small op is not worth waking a thread for
      ++index;
    }
  }
  if (work.product_flops > 0) floor.peak = {{"FORM", index}, {"TASKS", std::int64_t{work.threads}}};
  floor.sources.device = fmt::format(
      "constexpr int kVectorBytes = {}, kInputs = {}, kSymbols = {};\n"
      "constexpr long long kVectors[] = {{{}}}, kLargest = {}, kFlops = {};\n"
      "{}constexpr AutotuneTask kForms[] = {{\n{}multiply}};\n{}",
      vector_bytes, work.input_count, work.symbol_count, fmt::join(vectors, ", "), std::ranges::max(vectors),
      work.product_flops, kFloorLoops, table, kFloorDescriptor);
  return floor;
}

}  // namespace autotune::driver
