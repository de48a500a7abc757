// Runs another program to its end, on files that are only in memory.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace autotune {

// Its methods throw Unavailable.
class MemoryFile {
 public:
  explicit MemoryFile(std::string_view contents = {});
  ~MemoryFile();
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  int descriptor() const { return descriptor_; }
  std::string contents() const;

 private:
  int descriptor_;
};

struct ChildResult {
  int exit_code = -1;  // if it was killed, or the host has collected it
  std::string output, errors;
};

inline constexpr const char* kAttachmentPath = "/dev/fd/3";

// The first word is looked for on the PATH. The child finds `attachment`, if there is one, at
// kAttachmentPath. Throws Unavailable if it cannot be started.
ChildResult run_child(std::vector<std::string> words, std::string_view input, const MemoryFile* attachment);

}  // namespace autotune
