#include "driver/core/message.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstdint>

namespace autotune::driver {
namespace {

// The mark tells a frame from whatever a stray write left on the socket.
struct FrameHeader {
  static constexpr std::uint64_t kMark = 0x656e75746f747561;
  std::uint64_t mark = kMark;
  std::uint64_t size = 0;
};

template <typename Byte, typename Transfer>
bool transfer_all(Byte* bytes, std::size_t size, Transfer transfer) {
  while (size > 0) {
    const ssize_t moved = transfer(bytes, size);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    bytes += moved;
    size -= moved;
  }
  return true;
}

}  // namespace

bool send_message(int socket, std::string_view bytes) {
  const auto put = [socket](const char* data, std::size_t size) {
    return send(socket, data, size, MSG_NOSIGNAL);
  };
  const FrameHeader header{.size = bytes.size()};
  return transfer_all(reinterpret_cast<const char*>(&header), sizeof header, put) &&
         transfer_all(bytes.data(), bytes.size(), put);
}

std::optional<std::string> receive_message(int socket) {
  const auto get = [socket](char* data, std::size_t size) { return recv(socket, data, size, 0); };
  FrameHeader header;
  if (!transfer_all(reinterpret_cast<char*>(&header), sizeof header, get)) return std::nullopt;
  if (header.mark != FrameHeader::kMark) return std::nullopt;
  std::string bytes(header.size, '\0');
  if (!transfer_all(bytes.data(), bytes.size(), get)) return std::nullopt;
  return bytes;
}

}  // namespace autotune::driver
