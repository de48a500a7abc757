#include "driver/tensor_files/tensor_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "driver/core/output_file.h"
#include "driver/onnx/read_onnx.h"
#include "driver/tensor_files/formats.h"
#include "runtime/base/error.h"

namespace autotune::driver {
namespace {

using StdioFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// The first eight bytes of a .safetensors file are a length, far below 2^32.
bool looks_like_tensor_proto(std::string_view start) {
  const bool has_length = start.size() > 8 && start.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
  return !has_length && (start.starts_with('\x08') || start.starts_with('\x0a') || start.starts_with('\x10'));
}

// Says what is wrong before a large or endless file of another kind is read.
void check_tensor_file_start(std::string_view start, const std::string& path) {
  if (start.empty()) bad_input("{}: the file is empty", path);
  if (start.starts_with(kNpyMagic) || (start.size() > 8 && start[8] == '{') || looks_like_tensor_proto(start))
    return;
  if (start.starts_with("PK")) {
    bad_input("{}: this is a zip archive (.npz or .pt); save the tensors as .safetensors or .npy", path);
  }
  if (start.starts_with("version https://git-lfs"))
    bad_input("{}: this is a Git LFS pointer, not the data", path);
  bad_input("{}: neither a .safetensors nor a .npy file", path);
}

// A pipe will do, and "-" is standard input.
std::string read_tensor_bytes(const std::string& path) {
  const StdioFile file = path == "-" ? StdioFile(stdin, [](std::FILE*) { return 0; })
                                     : StdioFile(std::fopen(path.c_str(), "rbe"), std::fclose);
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0) bad_input("{}: {}", path, std::strerror(errno));
  if (status.st_size > kMaxFileBytes)
    bad_input("{}: the file is past the limit of {} bytes", path, kMaxFileBytes);
  std::string bytes;
  char block[1 << 16];
  do {
    const std::size_t count = std::fread(block, 1, sizeof block, file.get());
    if (std::ferror(file.get())) bad_input("{}: {}", path, std::strerror(errno));
    if (bytes.empty()) {
      check_tensor_file_start({block, count}, path);
      bytes.reserve(status.st_size);
    }
    bytes.append(block, count);
  } while (!std::feof(file.get()));
  return bytes;
}

}  // namespace

std::uint64_t little_endian_number(std::string_view bytes) {
  std::uint64_t number = 0;
  for (std::size_t i = bytes.size(); i-- > 0;) number = number << 8 | static_cast<unsigned char>(bytes[i]);
  return number;
}

std::int64_t checked_byte_count(DType dtype, std::span<const std::int64_t> shape, std::string_view subject) {
  if (shape.size() > kMaxFileRank)
    bad_input("{}: rank {} is past the limit of {}", subject, shape.size(), kMaxFileRank);
  std::int64_t bytes = byte_size(dtype);
  for (std::int64_t size : shape) {
    if (size > kMaxFileBytes / bytes)
      bad_input("{}: the shape is past the limit of {} bytes", subject, kMaxFileBytes);
    bytes *= std::max<std::int64_t>(size, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

void normalise_bools(Tensor& tensor) {
  if (tensor.dtype != DType::Bool) return;
  for (std::byte& value : tensor.bytes) value = std::byte{value != std::byte{0}};
}

std::vector<NamedTensor> read_tensor_file(const std::string& path) {
  const std::string bytes = read_tensor_bytes(path);
  if (looks_like_tensor_proto(bytes)) {
    auto named = read_tensor_proto(bytes, path);
    if (!named) bad_input("{}: neither a .safetensors nor a .npy file, nor an ONNX tensor", path);
    return {{std::move(named->first), std::move(named->second)}};
  }
  if (!bytes.starts_with(kNpyMagic)) return parse_safetensors(bytes, path);
  std::vector<NamedTensor> tensors(1);
  tensors[0].tensor = parse_npy(bytes, path);
  return tensors;
}

void write_tensor_file(const std::string& path, const std::vector<NamedTensor>& tensors) {
  const bool npy = path.ends_with(".npy");
  if (npy && tensors.size() != 1) {
    bad_input("{}: a .npy file holds one tensor, not {}; write a .safetensors file", path, tensors.size());
  }
  std::string bytes = npy ? npy_header(tensors[0].tensor) : safetensors_header(tensors);
  std::size_t size = bytes.size();
  for (const NamedTensor& named : tensors) size += named.tensor.bytes.size();
  bytes.reserve(size);
  for (const NamedTensor& named : tensors) {
    bytes.append(reinterpret_cast<const char*>(named.tensor.bytes.data()), named.tensor.bytes.size());
  }
  write_output_file(path, bytes);
}

}  // namespace autotune::driver
