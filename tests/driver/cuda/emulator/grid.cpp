#undef _FORTIFY_SOURCE  // its longjmp refuses to change stacks
#include "grid.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <new>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "runtime/base/dtype.h"
#include "watch.h"

namespace emulator {
namespace {

constexpr std::size_t kPage = 4096;
constexpr std::size_t kGuardBytes = 1 << 20;
constexpr std::size_t kStackBytes = 1 << 20;
constexpr unsigned kLanes = 32;
constexpr int kChunk = 16;

struct Copy {
  void* to;
  const void* from;  // null for zeros
};

struct Fiber {
  Guarded stack{kStackBytes, kPage};
  std::jmp_buf state{};
  bool started = false;
  long barriers = 0;
  std::vector<Copy> open_copies;
  std::deque<std::vector<Copy>> committed_copies;
};

struct Warp {
  Offer offers[2][kLanes]{};  // a lane may be one exchange ahead of the slowest
  unsigned turn = 0;
  std::vector<unsigned> waiting;
};

struct Machine {
  const Launch* launch = nullptr;
  Services services{};
  std::deque<Fiber> fibers;
  std::vector<Warp> warps;
  std::vector<unsigned> runnable;  // the last runs next
  std::vector<unsigned> at_barrier;
  unsigned finished = 0;
  unsigned orders = 0;
  long skipped_barrier = -1;
  std::mt19937 random;
  std::jmp_buf scheduler{};
  sigjmp_buf escape{};
  const char* fault = nullptr;
} machine;

Fiber& own_fiber() { return machine.fibers[machine.services.thread]; }

[[noreturn]] void raise_fault(const char* message) {
  machine.fault = message;
  siglongjmp(machine.escape, 1);
}

void suspend() {
  if (_setjmp(own_fiber().state) == 0) _longjmp(machine.scheduler, 1);
}

void arrange(std::vector<unsigned>& items, unsigned order) {
  std::ranges::sort(items);
  if (order % 3 == 1) std::ranges::reverse(items);
  if (order % 3 == 2) std::ranges::shuffle(items, machine.random);
}

void release(std::vector<unsigned>& threads) {
  arrange(threads, machine.orders);
  machine.runnable.insert(machine.runnable.end(), threads.begin(), threads.end());
  threads.clear();
}

void barrier() {
  if (own_fiber().barriers++ == machine.skipped_barrier) return;
  machine.at_barrier.push_back(machine.services.thread);
  if (machine.at_barrier.size() == machine.launch->block.count()) {
    release(machine.at_barrier);
    watch_barrier();
  }
  suspend();
}

const Offer* exchange(const Offer& mine) {
  Warp& warp = machine.warps[machine.services.thread / kLanes];
  Offer* offers = warp.offers[warp.turn % 2];
  offers[machine.services.thread % kLanes] = mine;
  warp.waiting.push_back(machine.services.thread);
  if (warp.waiting.size() == kLanes) {
    ++warp.turn;
    release(warp.waiting);
  }
  suspend();
  return offers;
}

void check_aligned(const void* address, unsigned bytes) {
  if (reinterpret_cast<std::uintptr_t>(address) % bytes != 0) raise_fault("misaligned address");
}

void check_shared_chunk(const void* address) {
  check_aligned(address, kChunk);
  const char* shared = machine.services.shared;
  if (address < shared || address > shared + machine.launch->shared_bytes - kChunk)
    raise_fault("not in shared memory");
}

// The target is spoilt at once and written as late as can be, so that too early a start or a use shows.
void copy_async(void* to, const void* from, bool live) {
  check_shared_chunk(to);
  check_aligned(from, kChunk);
  if (live) watch_access(from, kChunk, Access::Read, __builtin_return_address(0));
  watch_access(to, kChunk, Access::Write, __builtin_return_address(0));
  std::memset(to, 0xff, kChunk);
  own_fiber().open_copies.push_back({to, live ? from : nullptr});
}

void commit_copies() { own_fiber().committed_copies.push_back(std::exchange(own_fiber().open_copies, {})); }

void await_copies(int pending) {
  for (auto& groups = own_fiber().committed_copies; groups.size() > pending; groups.pop_front()) {
    for (const Copy& copy : groups.front()) {
      watch_access(copy.to, kChunk, Access::Write, nullptr);
      copy.from ? std::memcpy(copy.to, copy.from, kChunk) : std::memset(copy.to, 0, kChunk);
    }
  }
}

// The layouts here and in mma() are those of the PTX manual. A lane's group is lane / 4, and its pair lane
// % 4.
void load_matrices(unsigned* to, const void* row, bool transposed) {
  check_shared_chunk(row);
  watch_access(row, kChunk, Access::Read, __builtin_return_address(0));
  const unsigned group = machine.services.thread % kLanes / 4, pair = machine.services.thread % 4;
  Offer mine{};
  std::memcpy(mine.words, row, kChunk);
  const Offer* rows = exchange(mine);
  for (unsigned matrix = 0; matrix < 4; ++matrix) {
    const auto at = [&](unsigned i, unsigned j) {
      if (transposed) std::swap(i, j);
      return rows[8 * matrix + i].words[j / 2] >> (j % 2 * 16) & 0xffff;
    };
    to[matrix] = at(group, 2 * pair) | at(group, 2 * pair + 1) << 16;
  }
}

void mma(bool is_bf16, float* c, const unsigned* a, unsigned b0, unsigned b1) {
  const unsigned group = machine.services.thread % kLanes / 4, pair = machine.services.thread % 4;
  const Offer* lanes = exchange({{a[0], a[1], a[2], a[3], b0, b1}});
  const auto element = [&](unsigned line, unsigned k, unsigned word) -> double {
    const auto bits = static_cast<std::uint16_t>(lanes[line % 8 * 4 + k % 8 / 2].words[word] >> (k % 2 * 16));
    return is_bf16 ? autotune::bf16_to_float(bits) : autotune::f16_to_float(bits);
  };
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned row = group + i / 2 * 8, column = 2 * pair + i % 2;
    double sum = c[i];
    for (unsigned k = 0; k < 16; ++k)
      sum += element(row, k, row / 8 + k / 8 * 2) * element(column, k, 4 + k / 8);
    // Tensor cores truncate.
    c[i] = static_cast<float>(sum);
    if (std::isfinite(c[i]) && std::abs(c[i]) > std::abs(sum)) c[i] = std::nextafter(c[i], 0.0f);
  }
}

// A fiber serves the same thread number in every block.
void fiber_main() {
  while (true) {
    own_fiber().barriers = 0;
    own_fiber().open_copies.clear();
    own_fiber().committed_copies.clear();
    machine.launch->entry.run(&machine.services, machine.launch->parameters);
    ++machine.finished;
    suspend();
  }
}

void resume(unsigned thread) {
  machine.services.thread = thread;
  if (_setjmp(machine.scheduler) != 0) return;
  Fiber& fiber = own_fiber();
  if (std::exchange(fiber.started, true)) _longjmp(fiber.state, 1);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size()};
  makecontext(&context, fiber_main, 0);
  setcontext(&context);
}

std::vector<unsigned> numbers_below(unsigned count) {
  std::vector<unsigned> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

void run_block(unsigned block) {
  const Launch& launch = *machine.launch;
  machine.services.block = block;
  machine.finished = 0;
  ++machine.orders;
  std::memset(machine.services.shared, 0xff, launch.shared_bytes);
  machine.runnable = numbers_below(launch.block.count());
  arrange(machine.runnable, machine.orders);
  while (!machine.runnable.empty()) {
    const unsigned thread = machine.runnable.back();
    machine.runnable.pop_back();
    resume(thread);
  }
  if (machine.finished != launch.block.count()) raise_fault("some threads wait for others that never come");
  if (const char* race = watch_end_of_block()) raise_fault(race);
}

}  // namespace

Guarded::Guarded(std::size_t bytes, std::size_t alignment) : size_(bytes) {
  const std::size_t body = (bytes + kPage - 1) / kPage * kPage;
  mapped_bytes_ = body + 2 * kGuardBytes;
  mapping_ = static_cast<char*>(
      mmap(nullptr, mapped_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  if (mapping_ == MAP_FAILED) throw std::bad_alloc();
  mprotect(mapping_ + kGuardBytes, body, PROT_READ | PROT_WRITE);
  data_ = mapping_ + kGuardBytes + (body - bytes) / alignment * alignment;
}

Guarded::~Guarded() { munmap(mapping_, mapped_bytes_); }

std::string run_grid(const Launch& launch) {
  const Guarded shared(launch.shared_bytes, kChunk);
  machine.launch = &launch;
  machine.services = {0,
                      0,
                      shared.data(),
                      barrier,
                      exchange,
                      check_aligned,
                      copy_async,
                      commit_copies,
                      await_copies,
                      load_matrices,
                      mma,
                      autotune::f16_to_float,
                      autotune::float_to_f16,
                      autotune::float_to_bf16,
                      launch.grid,
                      launch.block};
  while (machine.fibers.size() < launch.block.count()) machine.fibers.emplace_back();
  machine.warps.assign((launch.block.count() + kLanes - 1) / kLanes, {});
  std::vector<unsigned> blocks = numbers_below(launch.grid.count());
  if (std::getenv("FAKE_CUDA_SAMPLE") != nullptr && blocks.size() > 3)
    blocks = {0, blocks[blocks.size() / 2], blocks.back()};
  arrange(blocks, machine.random());
  if (const char* number = std::getenv("FAKE_CUDA_SKIP")) machine.skipped_barrier = std::stol(number);
  start_watch(launch, machine.services);

  struct sigaction ours{};
  struct sigaction before{};
  ours.sa_handler = [](int) { raise_fault("illegal address"); };
  sigaction(SIGSEGV, &ours, &before);
  if (sigsetjmp(machine.escape, 1) == 0) {
    for (const unsigned block : blocks) run_block(block);
  }
  sigaction(SIGSEGV, &before, nullptr);
  end_watch();
  machine.launch = nullptr;
  return machine.fault ? machine.fault : "";
}

}  // namespace emulator
