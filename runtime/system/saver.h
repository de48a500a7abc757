// Saves what the process has recorded, as it goes and before SIGTERM ends it.
//
// A thread does the writing, and lives only while something is unsaved. SIGTERM is caught only while it has
// its default action; the handler waits for that thread, and then lets the signal end the process as it would
// have.
#pragma once

namespace autotune {

// Writes what is new, and returns whether anything was. `is_last` says that SIGTERM has come.
using Save = bool (*)(bool is_last) noexcept;

// Has `save` called about once a second, until it finds nothing new. While that goes on, this costs two
// loads.
void keep_saving(Save save) noexcept;

// A mutex that a Save takes. The handler must not hold up a thread that has one, so such a thread goes on
// until it has none. Each guards one thing, and there is one of each in a process.
class SaverMutex {
 public:
  enum class Guards { Tallies, Recording, ProfileFiles };

  constexpr explicit SaverMutex(Guards what) : index_(static_cast<int>(what)) {}

  void lock() const noexcept;
  bool try_lock() const noexcept;
  void unlock() const noexcept;

 private:
  int index_;
};

}  // namespace autotune
