// Uninitialised host memory, aligned as workspace and packed constants must be.
#pragma once

#include <autotune/kernel_abi.h>

#include <cstddef>
#include <memory>
#include <new>

namespace autotune {

class AlignedBuffer {
 public:
  AlignedBuffer() = default;
  explicit AlignedBuffer(std::size_t bytes) { reserve(bytes); }

  // Growing loses the contents.
  void* reserve(std::size_t bytes) {
    if (bytes > size_) {
      size_ = 0;
      data_.reset();
      data_.reset(::operator new(bytes, kAlignment));
      size_ = bytes;
    }
    return data();
  }

  void* data() const { return data_.get(); }
  std::size_t size() const { return size_; }

 private:
  static constexpr std::align_val_t kAlignment{AUTOTUNE_BUFFER_ALIGNMENT};
  struct Free {
    void operator()(void* memory) const { ::operator delete(memory, kAlignment); }
  };

  std::unique_ptr<void, Free> data_;
  std::size_t size_ = 0;
};

}  // namespace autotune
