#include "watch.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <optional>
#include <unordered_map>
#include <vector>

#include "driver_state.h"

namespace emulator {
namespace {

constexpr unsigned kLanes = 32, kBanks = 32, kBankBytes = 4, kSectorBytes = 32, kWideBytes = 16;
constexpr int kNobody = -1, kSeveral = -2;

// Who has touched a byte of shared memory since the last barrier.
struct Users {
  long interval = -1;
  int writer = kNobody;
  int reader = kNobody;
};

struct Instruction {
  bool is_shared = false;
  std::size_t bytes = 0;
  std::array<std::optional<Address>, kLanes> addresses;
};

struct Thread {
  std::vector<std::uint64_t> calls{0};  // a hash of the call stack, at each of its depths
  std::unordered_map<std::uint64_t, unsigned> visits;
};

std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

std::size_t count_distinct(std::vector<Address> values) {
  std::ranges::sort(values);
  return std::ranges::unique(values).begin() - values.begin();
}

class Watch {
 public:
  Watch(const Launch& launch, const Services& services)
      : launch_(launch),
        services_(services),
        users_(launch.shared_bytes + (launch.entry.shared_end - launch.entry.shared_begin)),
        threads_(launch.block.count()) {}

  void enter(const void* caller) { own().calls.push_back(place_of(caller)); }
  void leave() { own().calls.pop_back(); }

  void access(const char* address, std::size_t bytes, Access access, const void* site) {
    const std::optional<Address> offset = shared_offset(address);
    if (!offset && !is_global(address)) return;
    if (offset) look_for_race(*offset, bytes, access);
    if (site == nullptr) return;
    // A copy of a longer struct is several instructions.
    for (std::size_t done = 0; done < bytes; done += kWideBytes) {
      const std::uint64_t place =
          mix(place_of(site), 4 * done + (offset ? 2 : 0) + (access == Access::Write ? 1 : 0));
      Instruction& instruction =
          instructions_[mix(mix(place, own().visits[place]++), services_.thread / kLanes)];
      instruction.is_shared = offset.has_value();
      instruction.bytes = std::min<std::size_t>(bytes - done, kWideBytes);
      instruction.addresses[services_.thread % kLanes] =
          offset.value_or(reinterpret_cast<Address>(address)) + done;
    }
  }

  void barrier() {
    ++barriers_;
    end_interval();
  }

  const char* end_block() {
    ++blocks_;
    end_interval();
    return race_;
  }

  void write(const char* path) const {
    std::ofstream(path, std::ios::app)
        << fmt::format(
               R"({{"kernel": "{}", "sectors": {}, "least_sectors": {}, "wavefronts": {}, "conflicts": {}, )"
               R"("wide_bytes": {}, "bytes": {}, "barriers": {}, "blocks": {}}})",
               launch_.name, sectors_, least_sectors_, wavefronts_, conflicts_, wide_bytes_, bytes_,
               barriers_, blocks_)
        << '\n';
  }

 private:
  Thread& own() { return threads_[services_.thread]; }
  std::uint64_t place_of(const void* site) {
    return mix(own().calls.back(), reinterpret_cast<Address>(site));
  }

  // The kernel's own variables follow the memory that the launch asked for.
  std::optional<Address> shared_offset(const char* address) const {
    if (address >= services_.shared && address < services_.shared + launch_.shared_bytes)
      return address - services_.shared;
    if (address >= launch_.entry.shared_begin && address < launch_.entry.shared_end)
      return launch_.shared_bytes + (address - launch_.entry.shared_begin);
    return std::nullopt;
  }

  static bool is_global(const char* address) {
    auto owner = state.memory.upper_bound(reinterpret_cast<Address>(address));
    if (owner == state.memory.begin()) return false;
    const Guarded& memory = *(--owner)->second;
    return address < memory.data() + memory.size();
  }

  // Only a barrier orders two threads: the lanes of a warp need not run in step.
  void look_for_race(Address offset, std::size_t bytes, Access access) {
    const int thread = static_cast<int>(services_.thread);
    const auto is_other = [&](int user) { return user != kNobody && user != thread; };
    for (Address at = offset; at < std::min<Address>(offset + bytes, users_.size()); ++at) {
      Users& users = users_[at];
      if (users.interval != interval_) users = {interval_};
      if (is_other(users.writer) || (access == Access::Write && is_other(users.reader)))
        race_ = "a race on shared memory: one thread writes what another uses, with no barrier between";
      if (access == Access::Write) users.writer = thread;
      if (access == Access::Read) users.reader = is_other(users.reader) ? kSeveral : thread;
    }
  }

  void end_interval() {
    ++interval_;
    for (const auto& [key, instruction] : instructions_)
      instruction.is_shared ? count_shared(instruction) : count_global(instruction);
    instructions_.clear();
    for (Thread& thread : threads_) thread.visits.clear();
  }

  void count_global(const Instruction& instruction) {
    std::vector<Address> starts, sectors;
    for (const std::optional<Address>& address : instruction.addresses) {
      if (!address) continue;
      starts.push_back(*address);
      sectors.push_back(*address / kSectorBytes);
    }
    const std::size_t bytes = count_distinct(starts) * instruction.bytes;
    sectors_ += count_distinct(sectors);
    least_sectors_ += (bytes + kSectorBytes - 1) / kSectorBytes;
    bytes_ += bytes;
    if (instruction.bytes == kWideBytes) wide_bytes_ += bytes;
  }

  // As many lanes as fill the banks go at once. They take a pass for each word that one bank must give.
  void count_shared(const Instruction& instruction) {
    const std::size_t lanes = kBanks * kBankBytes / std::max<std::size_t>(instruction.bytes, kBankBytes);
    for (std::size_t first = 0; first < kLanes; first += lanes) {
      std::array<std::vector<Address>, kBanks> words;
      for (std::size_t lane = first; lane < std::min<std::size_t>(first + lanes, kLanes); ++lane) {
        const std::optional<Address> address = instruction.addresses[lane];
        for (std::size_t byte = 0; address && byte < instruction.bytes; byte += kBankBytes)
          words[(*address + byte) / kBankBytes % kBanks].push_back((*address + byte) / kBankBytes);
      }
      std::size_t passes = 0;
      for (std::vector<Address>& bank : words) passes = std::max(passes, count_distinct(std::move(bank)));
      wavefronts_ += passes;
      conflicts_ += passes > 1 ? passes - 1 : 0;
    }
  }

  const Launch& launch_;
  const Services& services_;
  std::vector<Users> users_;
  std::vector<Thread> threads_;
  std::unordered_map<std::uint64_t, Instruction> instructions_;
  long interval_ = 0;
  const char* race_ = nullptr;
  std::size_t sectors_ = 0, least_sectors_ = 0, wavefronts_ = 0, conflicts_ = 0;
  std::size_t wide_bytes_ = 0, bytes_ = 0, barriers_ = 0, blocks_ = 0;
};

std::optional<Watch> watch;

}  // namespace

void start_watch(const Launch& launch, const Services& services) {
  if (std::getenv("FAKE_CUDA_WATCH") != nullptr) watch.emplace(launch, services);
}

void watch_access(const void* address, std::size_t bytes, Access access, const void* site) {
  if (watch) watch->access(static_cast<const char*>(address), bytes, access, site);
}

void watch_barrier() {
  if (watch) watch->barrier();
}

const char* watch_end_of_block() { return watch ? watch->end_block() : nullptr; }

void end_watch() {
  if (watch) watch->write(std::getenv("FAKE_CUDA_WATCH"));
  watch.reset();
}

}  // namespace emulator

// What -fsanitize=thread makes a kernel call.
// NOLINTBEGIN
using emulator::Access, emulator::watch, emulator::watch_access;
#define HOOK(name, bytes, access, ...)                                         \
  void __tsan_##name(const void* address __VA_OPT__(, __VA_ARGS__)) {          \
    watch_access(address, bytes, Access::access, __builtin_return_address(0)); \
  }
#define HOOKS(n)         \
  HOOK(read##n, n, Read) \
  HOOK(write##n, n, Write) HOOK(unaligned_read##n, n, Read) HOOK(unaligned_write##n, n, Write)

extern "C" {
// clang-format off
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
HOOK(read_range, bytes, Read, std::size_t bytes) HOOK(write_range, bytes, Write, std::size_t bytes)
    // clang-format on

    void __tsan_init() {}
void __tsan_func_entry(const void* caller) {
  if (watch) watch->enter(caller);
}
void __tsan_func_exit() {
  if (watch) watch->leave();
}
void* __tsan_memcpy(void* to, const void* from, std::size_t bytes) {
  watch_access(from, bytes, Access::Read, __builtin_return_address(0));
  watch_access(to, bytes, Access::Write, __builtin_return_address(0));
  return std::memcpy(to, from, bytes);
}
void* __tsan_memset(void* to, int value, std::size_t bytes) {
  watch_access(to, bytes, Access::Write, __builtin_return_address(0));
  return std::memset(to, value, bytes);
}
}
// NOLINTEND
