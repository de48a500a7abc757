// The floor on a GPU: a kernel that moves an op's bytes and computes nothing.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "driver/toolchain/cuda/cuda_toolchain.h"

namespace autotune::driver {
namespace {

constexpr int kFloorThreads = 256;

// Both follow kInputs, kTensors, kLargest and kSymbols.
constexpr std::string_view kFloorKernel = R"(
#include "autotune/cuda/kernel.h"
struct Tensors { char* base[kTensors]; at::u64 vectors[kTensors]; };
AT_KERNEL(kThreads) floor_copy(const Tensors tensors, at::u64 step, at::i32* status_word) {
  at::Chunk<16> seen{};
  AT_KEEP_LOOP for (at::u64 i = at::u64(at::block_index()) * kThreads + at::thread_index(); i < kLargest; i += step) {
    AT_UNROLL for (int t = 0; t < kTensors; ++t) {
      if (i >= tensors.vectors[t]) continue;
      if (t < kInputs) {
        const auto read = at::read_aligned<at::Chunk<16>>(tensors.base[t] + 16 * i);
        AT_UNROLL for (int word = 0; word < 4; ++word) seen.words[word] ^= read.words[word];
      } else {
        at::write_global(tensors.base[t] + 16 * i, seen);
      }
    }
  }
  // Keeps the loads of a thread that stores nothing.
  if ((seen.words[0] ^ seen.words[1]) == 0x9e3779b9 && (seen.words[2] ^ seen.words[3]) == 0x7f4a7c15) *status_word = 0;
}
)";

constexpr std::string_view kFloorHost = R"(
#include "autotune/cuda/launch.h"
static autotune_i32 tiling(const autotune_i64*, const autotune_i64* knobs, void* blocks, AutotuneKernelNeeds* needs) {
  *static_cast<at::i64*>(blocks) = at::max(at::ceil_div(kLargest, kThreads * knobs[0]), 1);
  *needs = {};
  return AUTOTUNE_KERNEL_OK;
}
static autotune_i32 run(void* const* args, const void* data, void*, const void*, const AutotuneKernelContext* context) {
  const at::i64 blocks = *static_cast<const at::i64*>(data);
  struct { void* base[kTensors]; at::u64 vectors[kTensors]; } tensors;
  for (int t = 0; t < kTensors; ++t) tensors.base[t] = args[t], tensors.vectors[t] = kVectors[t];
  at::u64 step = blocks * kThreads;
  void* status_word = static_cast<const AutotuneDevice*>(context->device)->status;
  void* parameters[] = {&tensors, &step, &status_word};
  return at::launch(context, "floor_copy", blocks, kThreads, 0, parameters);
}
static const char* const kKnobs[] = {"ITEMS"};
extern "C" [[gnu::visibility("default")]] const AutotuneKernelDescriptor autotune_kernel_v1 = {
    AUTOTUNE_KERNEL_ABI_VERSION, sizeof(at::i64), kSymbols, 1, kKnobs, tiling, nullptr, run};
)";

}  // namespace

FloorSources cuda_floor(const FloorWork& work) {
  const std::vector<std::int64_t> vectors = work.vectors(16);
  const std::string constants = fmt::format(
      "constexpr int kInputs = {}, kTensors = {}, kSymbols = {}, kThreads = {};\n"
      "constexpr long long kLargest = {};\n",
      work.input_count, vectors.size(), work.symbol_count, kFloorThreads, std::ranges::max(vectors));
  FloorSources floor{{.host = fmt::format("{}constexpr long long kVectors[] = {{{}}};{}", constants,
                                          fmt::join(vectors, ", "), kFloorHost),
                      .device = constants + std::string(kFloorKernel),
                      .kernels = {{"floor_copy", kFloorThreads}}},
                     {"-std=c++20", "-O2", "-nostdinc", "-w"}};
  for (const std::int64_t items : {1, 4, 16})
    floor.loops.push_back({fmt::format("a copy, {} bytes a thread", 16 * items), {{"ITEMS", items}}});
  return floor;
}

}  // namespace autotune::driver
