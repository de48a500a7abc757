// What the functions of the C interface share: exceptions become statuses, and pointers are checked.
#pragma once

#include <autotune/runtime.h>

#include <cstring>
#include <new>
#include <span>
#include <string>

#include "runtime/load/loaded_build.h"

namespace autotune {

inline thread_local std::string last_error;

inline AutotuneStatus record_failure(AutotuneStatus status, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error.clear();
  }
  return status;
}

inline AutotuneStatus status_of_current_exception() noexcept {
  try {
    throw;
  } catch (const NotFoundError& error) {
    return record_failure(AUTOTUNE_ERROR_NOT_FOUND, error.what());
  } catch (const Error& error) {
    return record_failure(error.kind() == ErrorKind::WorkFailed    ? AUTOTUNE_ERROR_KERNEL
                          : error.kind() == ErrorKind::BadInput    ? AUTOTUNE_ERROR_ARGUMENT
                          : error.kind() == ErrorKind::Unavailable ? AUTOTUNE_ERROR_UNAVAILABLE
                                                                   : AUTOTUNE_ERROR_INTERNAL,
                          error.what());
  } catch (const std::bad_alloc&) {
    return record_failure(AUTOTUNE_ERROR_UNAVAILABLE, "out of memory");
  } catch (const std::exception& error) {
    return record_failure(AUTOTUNE_ERROR_INTERNAL, error.what());
  }
}

template <typename Body>
AutotuneStatus guarded(Body body) {
  try {
    body();
    return AUTOTUNE_OK;
  } catch (const std::exception&) {
    return status_of_current_exception();
  }
}

template <typename Pointee>
Pointee& required(Pointee* pointer, const char* name) {
  if (pointer == nullptr) bad_input("`{}` is null", name);
  return *pointer;
}

inline std::span<const DLTensor> tensor_list(const DLTensor* tensors, std::size_t count, const char* name) {
  if (count > 0) required(tensors, name);
  return {tensors, count};
}

// Fields that the caller's release does not have are 0.
template <typename Options>
Options read_options(const Options* given) {
  Options options{};
  if (given == nullptr) return options;
  if (given->struct_size >= sizeof(Options)) return *given;
  if (given->struct_size < sizeof(std::size_t)) bad_input("the options' struct_size is not set");
  std::memcpy(&options, given, given->struct_size);
  return options;
}

}  // namespace autotune
