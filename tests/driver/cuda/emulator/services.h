// What a kernel that was compiled for the CPU asks of the emulator. It includes nothing.
#pragma once

namespace emulator {

// What one lane shows to the rest of its warp.
struct Offer {
  unsigned words[6];
  const void* address;
};

struct Extent {
  unsigned x, y, z;

  unsigned count() const { return x * y * z; }
};

struct Services {
  unsigned thread;
  unsigned block;
  char* shared;
  void (*barrier)();
  // Waits for the whole warp, and returns its 32 offers.
  const Offer* (*exchange)(const Offer& mine);
  void (*check_aligned)(const void* address, unsigned bytes);
  void (*copy_async)(void* to, const void* from, bool live);
  void (*commit_copies)();
  void (*await_copies)(int pending);
  void (*load_matrices)(unsigned* to, const void* row, bool transposed);
  void (*mma)(bool is_bf16, float* c, const unsigned* a, unsigned b0, unsigned b1);
  float (*f16_to_float)(unsigned short bits);
  unsigned short (*float_to_f16)(float value);
  unsigned short (*float_to_bf16)(float value);
  Extent grid_extent;
  Extent block_extent;
};

// A module exports one for each kernel, as NAME_entry.
struct Entry {
  unsigned most_threads;
  void (*run)(Services* services, void** parameters);
  const unsigned* parameter_bytes;  // ends with 0
  char *shared_begin, *shared_end;  // the module's __shared__ variables
};

struct Variable {
  void* data;
  unsigned long bytes;
};

}  // namespace emulator
