// The one failure of a disk that removing files can mend.
#pragma once

#include <cerrno>
#include <string>

#include "runtime/base/error.h"

namespace autotune {

class NoRoomError : public Error {
 public:
  explicit NoRoomError(const std::string& message) : Error(ErrorKind::Unavailable, message) {}
};

inline bool means_no_room(int error) { return error == ENOSPC || error == EDQUOT; }

}  // namespace autotune
