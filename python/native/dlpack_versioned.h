// The parts of DLPack 1's ABI that we use. Debian's header is 0.6, which predates them.
#pragma once

#include <autotune/runtime.h>

#include <cstdint>

namespace autotune::python {

// DLManagedTensorVersioned.
struct VersionedTensor {
  static constexpr std::uint64_t kReadOnly = 1, kCopied = 2;

  std::uint32_t major = 1, minor = 0;
  void* context = nullptr;
  void (*deleter)(VersionedTensor*) = nullptr;
  std::uint64_t flags = 0;
  DLTensor tensor{};
};

// DLPackExchangeAPI, which an array type offers as __dlpack_c_exchange_api__. A function that fails returns
// -1 and sets a Python error.
struct ExchangeTable {
  std::uint32_t major, minor;
  const ExchangeTable* older;
  void* allocate;
  void* export_owned;
  int (*import_owned)(VersionedTensor* tensor, void** object);
  int (*export_view)(void* object, DLTensor* tensor);  // may be null
};

}  // namespace autotune::python
