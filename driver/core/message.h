// What passes between the driver and its workers. Both ends come from one build, so the bytes are raw.
#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "runtime/base/error.h"

namespace autotune::driver {

// A struct travels when it lists its members: `void fields(auto& visit) { visit(a, b); }`.
class MessageWriter {
 public:
  template <typename... Values>
  void operator()(const Values&... values) {
    (put(values), ...);
  }
  std::string take() { return std::move(bytes_); }

 private:
  template <typename T>
  void put(const T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (requires { typename T::value_type; }) {
      put(value.size());
      if constexpr (sizeof(typename T::value_type) == 1) {
        bytes_.append(reinterpret_cast<const char*>(value.data()), value.size());
      } else {
        for (const auto& item : value) put(item);
      }
    } else {
      const_cast<T&>(value).fields(*this);
    }
  }

  std::string bytes_;
};

class MessageReader {
 public:
  explicit MessageReader(std::string_view bytes) : rest_(bytes) {}

  template <typename... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }
  template <typename T>
  T read() {
    T value{};
    get(value);
    return value;
  }

 private:
  void need(std::size_t count) const {
    if (count > rest_.size()) fail(ErrorKind::WorkFailed, "a worker's message is cut short");
  }
  void copy_to(void* target, std::size_t count) {
    need(count);
    if (count > 0) std::memcpy(target, rest_.data(), count);
    rest_.remove_prefix(count);
  }
  template <typename T>
  void get(T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      copy_to(&value, sizeof value);
    } else if constexpr (requires { typename T::value_type; }) {
      const auto count = read<std::size_t>();
      need(count);
      value.resize(count);
      if constexpr (sizeof(typename T::value_type) == 1) {
        copy_to(value.data(), count);
      } else {
        for (auto& item : value) get(item);
      }
    } else {
      value.fields(*this);
    }
  }

  std::string_view rest_;
};

template <typename... Values>
std::string encode(const Values&... values) {
  MessageWriter writer;
  writer(values...);
  return writer.take();
}

template <typename T>
T decode(std::string_view bytes) {
  return MessageReader(bytes).read<T>();
}

// One message on a stream socket. False or empty when the other end has gone.
bool send_message(int socket, std::string_view bytes);
std::optional<std::string> receive_message(int socket);

}  // namespace autotune::driver
