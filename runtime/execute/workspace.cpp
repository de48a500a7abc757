#include "runtime/execute/workspace.h"

#include "runtime/base/aligned_buffer.h"
#include "runtime/execute/call_trace.h"

namespace autotune {

void require_workspace(const AutotuneRunOptions& options, std::size_t bytes) {
  if (options.workspace != nullptr && options.workspace_bytes < bytes)
    bad_input("the workspace has {} bytes, but the call needs {}", options.workspace_bytes, bytes);
}

void Workspace::find_memory(const CheckedCall& call, std::size_t bytes, bool may_be_outgrown) {
  const AutotuneRunOptions& options = call.options;
  if (!may_be_outgrown) require_workspace(options, bytes);
  if (options.workspace != nullptr && options.workspace_bytes >= bytes) {
    if (bytes > 0 && reinterpret_cast<std::uintptr_t>(options.workspace) % AUTOTUNE_BUFFER_ALIGNMENT != 0)
      bad_input("the workspace is not aligned to {} bytes", AUTOTUNE_BUFFER_ALIGNMENT);
    data_ = options.workspace;
  } else if (device_.is_host()) {
    AlignedBuffer& own = call.frame.workspace;
    const bool grows = bytes > own.size();
    data_ = own.reserve(bytes);
    if (call.trace != nullptr) call.trace->note_workspace(call.frame.workspace_life, own.size(), grows);
  } else if (bytes > 0) {
    data_ = device_.borrow(bytes, stream_);
    is_borrowed_ = true;
    if (call.trace != nullptr) call.trace->note_workspace(life_, bytes, true);
  }
}

}  // namespace autotune
