// The one exception type. Its kind decides the exit code, the C status and the Python class.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace autotune {

enum class ErrorKind {
  WorkFailed,   // no correct candidate, a mismatch, a kernel's error
  BadInput,     // the user's mistake
  Unavailable,  // the machine lacks something
  Interrupted,
  Internal,  // our bug
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

template <typename... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void bad_input(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::BadInput, format, std::forward<Args>(args)...);
}

template <typename... Args>
[[noreturn]] void internal_error(fmt::format_string<Args...> format, Args&&... args) {
  fail(ErrorKind::Internal, format, std::forward<Args>(args)...);
}

}  // namespace autotune
