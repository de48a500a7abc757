// A kernel library, loaded into this process.
#pragma once

#include <autotune/kernel_abi.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/store/manifest.h"

namespace autotune {

// A filled tiling struct, and the memory that a run with it needs.
struct Tiling {
  std::vector<std::int64_t> words;
  AutotuneKernelNeeds needs{};

  const void* data() const { return words.data(); }
};

class KernelLibrary {
 public:
  // Throws WorkFailed if the file does not load, or has no descriptor of a known version. The system loader
  // knows libraries by path: while one is loaded, another at the same path is not read.
  explicit KernelLibrary(const std::string& path);
  // For a caller that has read the file already.
  KernelLibrary(const std::string& path, std::string_view contents);
  ~KernelLibrary();
  KernelLibrary(const KernelLibrary&) = delete;
  KernelLibrary& operator=(const KernelLibrary&) = delete;

  const AutotuneKernelDescriptor& descriptor() const { return descriptor_; }
  bool spares(int input) const;

  // The values of the knobs that the library reads, in its order. Throws WorkFailed if `config` lacks one.
  std::vector<std::int64_t> ordered_knobs(const KnobValues& config) const;

  // `symbols` are in the op's order. Throws WorkFailed if the library refuses them.
  Tiling tiling(std::span<const std::int64_t> symbols, const KnobValues& config) const;

  // Calls the kernel. If it uses OpenMP itself, as a user's may, its teams have `own_threads`.
  int run(void* const* args, const void* tiling, void* workspace, const void* packed,
          const AutotuneKernelContext& context, int own_threads) const {
    if (set_team_size_ == nullptr) return descriptor_.run(args, tiling, workspace, packed, &context);
    const int usual_size = team_size_();
    set_team_size_(own_threads);
    const int status = descriptor_.run(args, tiling, workspace, packed, &context);
    set_team_size_(usual_size);
    return status;
  }

 private:
  void* handle_ = nullptr;
  int (*team_size_)() = nullptr;  // both of the OpenMP runtime that the library links, if any
  void (*set_team_size_)(int) = nullptr;
  AutotuneKernelDescriptor descriptor_{};  // with null for the fields that the library lacks
};

// "an index is out of range", for AUTOTUNE_KERNEL_BAD_INDEX.
const char* kernel_status_text(int status);

}  // namespace autotune
