#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <cstring>
#include <memory>

#include "runtime/base/error.h"
#include "tuner/recorded/recording.h"

namespace autotune::tuner {
namespace {

constexpr std::size_t kLargestLog = std::size_t{2} << 30;
constexpr unsigned kReadChunk = 1 << 20;

// As PowerShell's > writes it.
std::string utf16_to_utf8(std::string_view bytes, bool is_big_endian) {
  const auto unit = [&](std::size_t at) -> char32_t {
    return static_cast<unsigned char>(bytes[at + !is_big_endian]) << 8 |
           static_cast<unsigned char>(bytes[at + is_big_endian]);
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if (code >> 10 == 0xd800 >> 10 && at + 3 < bytes.size())
      code = 0x10000 + ((code & 0x3ff) << 10) + (unit(at += 2) & 0x3ff);
    const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    text += static_cast<char>(more == 0 ? code : (0xff80 >> more) | (code >> (6 * more)));
    for (int part = more; part-- > 0;) text += static_cast<char>(0x80 | ((code >> (6 * part)) & 0x3f));
  }
  return text;
}

std::string without_byte_order_mark(std::string bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    bytes = utf16_to_utf8(bytes, bytes[0] == '\xfe');
  } else if (bytes.size() >= 4 && (bytes[0] == 0) != (bytes[1] == 0) && (bytes[0] == 0) == (bytes[2] == 0) &&
             (bytes[1] == 0) == (bytes[3] == 0)) {
    bytes = utf16_to_utf8(bytes, bytes[0] == 0);
  }
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.erase(0, 3);
  return bytes;
}

}  // namespace

std::string read_log_bytes(const std::string& path) {
  const int descriptor = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) bad_input("cannot read {}: {}", path, std::strerror(errno));
  // zlib passes a file that is not zipped straight through.
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzdopen(descriptor, "rb"), gzclose);
  if (file == nullptr) throw std::bad_alloc();
  std::string bytes;
  for (int count = 1; count > 0;) {
    const std::size_t had = bytes.size();
    if (had > kLargestLog)
      bad_input("{} is larger than the limit for a log, {} GiB", path, kLargestLog >> 30);
    bytes.resize(had + kReadChunk);
    count = gzread(file.get(), bytes.data() + had, kReadChunk);
    bytes.resize(had + std::max(count, 0));
  }
  int code = Z_OK;
  gzerror(file.get(), &code);
  if (code == Z_ERRNO) bad_input("cannot read {}: {}", path, std::strerror(errno));
  if (code != Z_OK)
    bad_input("{} is a gzip file that is {}", path, code == Z_BUF_ERROR ? "cut short" : "damaged");
  return without_byte_order_mark(std::move(bytes));
}

}  // namespace autotune::tuner
