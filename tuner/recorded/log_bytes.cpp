#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "runtime/base/error.h"
#include "runtime/text/encoding.h"
#include "tuner/recorded/recording.h"

namespace autotune::tuner {
namespace {

constexpr std::size_t kLargestLog = std::size_t{2} << 30;
constexpr std::size_t kReadChunk = 1 << 20;
constexpr std::size_t kMostUnzippedBlindly = 128 << 20;
constexpr std::size_t kBestZipRatio = 1032;
constexpr std::string_view kGzipMagic = "\x1f\x8b";

void limit_size(std::size_t bytes, const std::string& path, std::string_view or_else = "") {
  if (bytes > kLargestLog)
    bad_input("{} is larger than the limit for a log, {} GiB{}", path, kLargestLog >> 30, or_else);
}

std::string read_raw(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(
      path == "-" ? fdopen(dup(STDIN_FILENO), "rb") : std::fopen(path.c_str(), "rbe"), std::fclose);
  struct stat status{};
  if (!file || fstat(fileno(file.get()), &status) != 0)
    bad_input("cannot read {}: {}", path, std::strerror(errno));
  limit_size(status.st_size, path);
  std::string bytes, chunk(kReadChunk, '\0');
  bytes.reserve(status.st_size);
  while (const std::size_t count = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    limit_size(bytes.size() + count, path);
    bytes.append(chunk, 0, count);
  }
  if (std::ferror(file.get()) != 0) bad_input("cannot read {}: {}", path, std::strerror(errno));
  return bytes;
}

// Appends to `text` for as long as that stays within `most_kept`, and returns the whole size.
std::size_t inflate_members(std::string& zipped, const std::string& path, std::string& text,
                            std::size_t most_kept) {
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(zipped.data()),
                  .avail_in = static_cast<uInt>(zipped.size())};
  constexpr int kGzipWindow = MAX_WBITS + 16;
  if (inflateInit2(&stream, kGzipWindow) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, inflateEnd);
  std::string chunk(kReadChunk, '\0');
  for (std::size_t size = 0;;) {
    stream.next_out = reinterpret_cast<Bytef*>(chunk.data());
    stream.avail_out = kReadChunk;
    const int code = inflate(&stream, Z_NO_FLUSH);
    if (code != Z_OK && code != Z_STREAM_END)
      bad_input("{} is a gzip file that is {}", path, code == Z_BUF_ERROR ? "cut short" : "damaged");
    const std::size_t count = kReadChunk - stream.avail_out;
    limit_size(size += count, path);
    if (size <= most_kept) text.append(chunk, 0, count);
    if (code != Z_STREAM_END) continue;
    if (!std::string_view(zipped).substr(zipped.size() - stream.avail_in).starts_with(kGzipMagic))
      return size;
    inflateReset(&stream);
  }
}

std::string unzipped(std::string zipped, const std::string& path) {
  // The last four bytes are the low ones of the last member's size.
  std::size_t stated = 0;
  for (std::size_t i = 1; i <= std::min<std::size_t>(4, zipped.size()); ++i)
    stated = stated << 8 | static_cast<unsigned char>(zipped[zipped.size() - i]);
  if (stated / kBestZipRatio <= zipped.size()) limit_size(stated, path, ", or is cut short");
  // That may be too low, so a large file is measured before it is given memory.
  std::string text;
  const std::size_t size = inflate_members(zipped, path, text, kMostUnzippedBlindly);
  if (size == text.size()) return text;
  std::string().swap(text);
  text.reserve(size);
  inflate_members(zipped, path, text, size);
  return text;
}

}  // namespace

std::string read_log_bytes(const std::string& path) {
  std::string bytes = read_raw(path);
  return to_utf8(bytes.starts_with(kGzipMagic) ? unzipped(std::move(bytes), path) : std::move(bytes), path);
}

}  // namespace autotune::tuner
