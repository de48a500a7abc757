// The memory of one call.
#pragma once

#include <autotune/runtime.h>
#include <algorithm>
#include <memory>
#include <vector>

#include "runtime/base/aligned_buffer.h"
#include "runtime/execute/versions.h"

namespace autotune {

// The addresses that a tensor spans. It is empty if the tensor is.
struct Extent {
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;

  bool meets(const Extent& other) const { return begin < other.end && other.begin < end; }
};

struct Frame {
  Frame() = default;
  ~Frame() { hold.is_taken = false; }
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  std::vector<const DLTensor*> tensors;
  std::vector<void*> args;
  std::vector<Extent> extents;
  std::vector<std::int64_t> symbols, symbol_limits;
  Tiling tiling;
  AlignedBuffer workspace;
  profile::BufferLife workspace_life;
  Hold& hold = Hold::take();
  bool in_use = false;
};

// Lends the thread's frame. A call that starts on this thread while another waits, as a model's steps do and
// a host's pool may make happen, gets the next one, which is kept too.
class FrameLease {
 public:
  FrameLease(std::size_t tensors, std::size_t symbols) {
    thread_local Chain own;
    Chain* link = &own;
    while (link->frame.in_use) {
      if (!link->next) link->next = std::make_unique<Chain>();
      link = link->next.get();
    }
    frame_ = &link->frame;
    if (frame_->extents.size() < tensors) {
      frame_->tensors.resize(tensors);
      frame_->args.resize(std::max(frame_->args.size(), tensors));
      frame_->extents.resize(tensors);
    }
    if (frame_->symbol_limits.size() < symbols) {
      frame_->symbols.resize(symbols);
      frame_->symbol_limits.resize(symbols);
    }
    frame_->in_use = true;
  }
  ~FrameLease() {
    frame_->hold.version.store(nullptr, std::memory_order_release);
    frame_->in_use = false;
  }
  FrameLease(const FrameLease&) = delete;
  FrameLease& operator=(const FrameLease&) = delete;

  Frame& frame() const { return *frame_; }

 private:
  struct Chain {
    Frame frame;
    std::unique_ptr<Chain> next;
  };

  Frame* frame_;
};

}  // namespace autotune
