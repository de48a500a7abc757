#include "driver/api/boundary.h"

#include <algorithm>

#include "driver/tensor_files/formats.h"
#include "runtime/text/words.h"

namespace autotune::api {

const char* version() { return AUTOTUNE_VERSION; }

Error::Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
Error::~Error() = default;

Error exported(const autotune::Error& error) {
  switch (error.kind()) {
    case autotune::ErrorKind::WorkFailed:
      return {ErrorKind::WorkFailed, error.what()};
    case autotune::ErrorKind::BadInput:
      return {ErrorKind::BadInput, error.what()};
    case autotune::ErrorKind::Unavailable:
      return {ErrorKind::Unavailable, error.what()};
    case autotune::ErrorKind::Interrupted:
      return {ErrorKind::Interrupted, error.what()};
    case autotune::ErrorKind::Internal:
      break;
  }
  return {ErrorKind::Internal, error.what()};
}

static_assert(static_cast<int>(DType::U64) == static_cast<int>(autotune::DType::U64));

DType exported(autotune::DType dtype) { return static_cast<DType>(dtype); }

autotune::DType imported(DType dtype) {
  if (dtype < DType::F64 || dtype > DType::U64) bad_input("{} is not a dtype", static_cast<int>(dtype));
  return static_cast<autotune::DType>(dtype);
}

Shape exported(const autotune::Shape& shape) {
  Shape sizes;
  for (const autotune::Size& size : shape)
    sizes.push_back(size.constant() ? Size(*size.constant()) : Size(size.str()));
  return sizes;
}

autotune::Tensor imported(Tensor tensor, const std::string& name) {
  autotune::Tensor own{imported(tensor.dtype), std::move(tensor.shape), std::move(tensor.bytes)};
  const std::string subject = "tensor " + quote_name(name);
  if (std::ranges::any_of(own.shape, [](std::int64_t size) { return size < 0; }))
    bad_input("{}: a size is negative", subject);
  const std::int64_t needed = driver::checked_byte_count(own.dtype, own.shape, subject);
  if (std::ssize(own.bytes) != needed) {
    bad_input("{}: it holds {} bytes, but {}{} needs {}", subject, own.bytes.size(), dtype_name(own.dtype),
              shape_text({own.shape.begin(), own.shape.end()}), needed);
  }
  driver::normalise_bools(own);
  return own;
}

}  // namespace autotune::api
