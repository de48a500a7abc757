// The tensors that a session takes, passes between its steps, and gives.
#pragma once

#include <autotune/runtime.h>

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/base/dtype.h"
#include "runtime/session/records.h"

namespace autotune {

using Extents = std::vector<std::int64_t>;

// In the host's memory.
struct Array {
  DType dtype = DType::F32;
  Extents shape, strides;
  char* data = nullptr;
  std::shared_ptr<void> owner;            // null if the memory is the caller's
  const Declaration* declared = nullptr;  // which of its sizes are open; all, if this is null

  // It only points to the data. Throws BadInput, with the input's name.
  static Array view(const DLTensor& tensor, std::string_view name);

  std::int64_t count() const;
  bool is_dense() const;
  // It points into this. With no strides, it is said to be dense.
  DLTensor tensor(bool with_strides = true) const;
  // The part of an axis from `start`.
  Array slice(int axis, std::int64_t start, std::int64_t length) const;
  std::string dense_bytes() const;
  // Of a bool, an i32 or an i64, by its row-major position.
  std::int64_t integer_at(std::int64_t position) const;
};

using Values = std::map<std::string, Array, std::less<>>;

// They have one dtype and shape.
void copy_array(const Array& from, const Array& to);

// Memory that comes back is kept for the next two runs, since new pages cost more than filling them.
class ArrayPool : public std::enable_shared_from_this<ArrayPool> {
 public:
  // It is dense, and holds anything. Throws BadInput if no memory could hold it.
  Array take(DType dtype, Extents shape);
  Array copy_of(const Array& array);
  void end_run();

 private:
  struct Spare {
    std::shared_ptr<void> memory;
    std::uint64_t since = 0;
  };

  std::shared_ptr<void> take_bytes(std::size_t bytes);

  std::mutex mutex_;
  std::multimap<std::size_t, Spare> spares_;  // by size
  std::uint64_t runs_ = 0;
};

}  // namespace autotune
