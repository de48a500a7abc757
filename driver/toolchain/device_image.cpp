#include "driver/toolchain/device_image.h"

#include <fmt/format.h>

#include <cstring>

#include "runtime/base/hash.h"

namespace autotune::driver {
namespace {

std::string string_literal(std::string_view bytes) {
  constexpr std::size_t kBytesInLine = 1024;
  std::string text = "\"";
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    const auto byte = static_cast<unsigned char>(bytes[at]);
    if (byte >= ' ' && byte <= '~' && std::strchr("\"\\?", byte) == nullptr) {
      text += static_cast<char>(byte);
    } else {
      text += {'\\', static_cast<char>('0' + byte / 64), static_cast<char>('0' + byte / 8 % 8),
               static_cast<char>('0' + byte % 8)};
    }
    if (at % kBytesInLine == kBytesInLine - 1) text += "\"\n\"";
  }
  return text + '"';
}

}  // namespace

std::string image_source(int architecture, const std::string& binary, const std::string& ptx,
                         const std::vector<std::string>& entries) {
  std::string source = fmt::format(
      "#include \"autotune/kernel_abi.h\"\n"
      "alignas(64) static const char kBinary[] = {};\n"
      "static const char kPtx[] = {};\n"
      "extern \"C\" const AutotuneDeviceImage autotune_device_image = {{0x{:.15}, {}, kBinary, kPtx, {}}};\n",
      string_literal(binary), string_literal(ptx), Hasher().add(binary).add(ptx).hex(), architecture,
      binary.size());
  if (entries.empty()) return source;
  source += "extern \"C\" const char* const autotune_device_entries[] = {";
  for (const std::string& entry : entries) source += string_literal(entry) + ", ";
  return source + "};\n";
}

}  // namespace autotune::driver
