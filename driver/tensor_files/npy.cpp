#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>

#include "driver/tensor_files/formats.h"
#include "driver/tensor_files/strided.h"
#include "driver/tensor_files/tensor_files.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

// In the order of DType. NumPy itself has no bf16; ml_dtypes saves it as two opaque bytes.
constexpr std::string_view kNpyCodes[] = {"f8", "f4", "f2", "V2", "i8", "i4", "i2",
                                          "i1", "u1", "b1", "u2", "u4", "u8"};

struct NpyHeader {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<std::vector<std::int64_t>> shape;
};

// The header is a Python dict literal.
class NpyHeaderParser {
 public:
  NpyHeaderParser(std::string_view text, std::string_view origin) : rest_(text), origin_(origin) {}

  NpyHeader parse() {
    NpyHeader header;
    expect("{");
    while (!accept("}")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        if (accept("[")) bad_input("{}: arrays of records are not supported", origin_);
        header.descr = string();
      } else if (key == "fortran_order") {
        header.fortran_order = accept("True");
        if (!*header.fortran_order) expect("False");
      } else if (key == "shape") {
        header.shape = sizes();
      } else {
        bad_input("{}: the .npy header has an unknown key {}", origin_, quote_name(key));
      }
      if (accept(",")) continue;
      expect("}");
      break;
    }
    if (!header.descr || !header.fortran_order || !header.shape) {
      bad_input("{}: the .npy header needs 'descr', 'fortran_order' and 'shape'", origin_);
    }
    return header;
  }

 private:
  bool accept(std::string_view token) {
    while (!rest_.empty() && std::isspace(static_cast<unsigned char>(rest_[0]))) rest_.remove_prefix(1);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[noreturn]] void broken(std::string_view wanted) const {
    bad_input("{}: the .npy header is broken: expected {} at {}", origin_, wanted,
              rest_.empty() ? "its end" : quote_name(rest_.substr(0, 16)));
  }

  void expect(std::string_view token) {
    if (!accept(token)) broken(token);
  }

  std::string_view string() {
    accept("u");  // as Python 2 wrote it
    const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const std::size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) broken("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::vector<std::int64_t> sizes() {
    std::vector<std::int64_t> shape;
    expect("(");
    while (!accept(")")) {
      std::int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc() || size < 0) broken("a size");
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // as Python 2 wrote it
      shape.push_back(size);
      if (accept(",")) continue;
      expect(")");
      break;
    }
    return shape;
  }

  std::string_view rest_;
  std::string_view origin_;
};

DType npy_dtype(std::string_view descr, std::string_view origin) {
  std::string_view code = descr;
  if (code.find_first_of("<>=|") == 0) code.remove_prefix(1);
  if (code == "?") return DType::Bool;
  const auto* found = std::ranges::find(kNpyCodes, code);
  if (found == std::end(kNpyCodes)) {
    bad_input("{}: the dtype {} is not supported; use float64, float32, float16, an integer type or bool",
              origin, quote_name(descr));
  }
  return static_cast<DType>(found - std::begin(kNpyCodes));
}

}  // namespace

Tensor parse_npy(std::string_view bytes, std::string_view origin) {
  if (!bytes.starts_with(kNpyMagic)) bad_input("{}: not a .npy file", origin);
  const auto take = [&](std::uint64_t count, std::string_view part) {
    if (count > bytes.size()) {
      bad_input("{}: the file is cut short: its {} needs {} bytes, and {} are left", origin, part, count,
                bytes.size());
    }
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  };
  const int version = static_cast<unsigned char>(take(kNpyMagic.size() + 2, "version")[kNpyMagic.size()]);
  if (version < 1 || version > 3)
    bad_input("{}: .npy version {} is not supported; 1 to 3 are", origin, version);
  const std::uint64_t header_bytes = little_endian_number(take(version == 1 ? 2 : 4, "header's length"));
  if (header_bytes > kMaxHeaderBytes)
    bad_input("{}: the header is past the limit of {} bytes", origin, kMaxHeaderBytes);
  const NpyHeader header = NpyHeaderParser(take(header_bytes, "header"), origin).parse();

  const DType dtype = npy_dtype(*header.descr, origin);
  const std::vector<std::int64_t>& shape = *header.shape;
  const std::string_view data = take(checked_byte_count(dtype, shape, origin), "data");
  if (!bytes.empty())
    bad_input("{}: {} bytes follow the array that its header describes", origin, bytes.size());

  std::vector<std::int64_t> strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::size_t dim = *header.fortran_order ? i : shape.size() - 1 - i;
    strides[dim] = stride;
    stride *= shape[dim];
  }
  Tensor tensor = gather(dtype, shape, data.data(), strides);
  if (header.descr->starts_with('>')) {
    for (auto element = tensor.bytes.begin(); element != tensor.bytes.end(); element += byte_size(dtype)) {
      std::reverse(element, element + byte_size(dtype));
    }
  }
  normalise_bools(tensor);
  return tensor;
}

std::string npy_header(const Tensor& tensor) {
  if (tensor.dtype == DType::BF16) bad_input("a .npy file cannot hold bf16; write a .safetensors file");
  std::string dict =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  byte_size(tensor.dtype) == 1 ? '|' : '<', kNpyCodes[static_cast<int>(tensor.dtype)],
                  fmt::join(tensor.shape, ", "), tensor.shape.size() == 1 ? "," : "");
  constexpr std::size_t kPreamble = kNpyMagic.size() + 4, kAlignment = 64;
  dict.append(kAlignment - 1 - (kPreamble + dict.size()) % kAlignment, ' ');
  dict += '\n';
  const std::string version_and_length{1, 0, static_cast<char>(dict.size() & 0xff),
                                       static_cast<char>(dict.size() >> 8)};
  return std::string(kNpyMagic) + version_and_length + dict;
}

}  // namespace autotune::driver
