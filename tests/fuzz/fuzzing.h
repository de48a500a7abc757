// What the fuzz targets share.
#pragma once

#include <initializer_list>

#include "runtime/base/error.h"

namespace autotune {

// Whether `read` took its input. Any failure but a refusal of these kinds ends the fuzzer.
template <typename Read>
bool is_accepted(const Read& read, std::initializer_list<ErrorKind> refusals = {ErrorKind::BadInput}) {
  try {
    read();
    return true;
  } catch (const Error& error) {
    for (const ErrorKind refusal : refusals) {
      if (error.kind() == refusal) return false;
    }
    throw;
  }
}

}  // namespace autotune
