// Saves a profile as it goes, and before SIGTERM ends the process.
//
// A thread does the writing, and lives only while something is unsaved. Only then is SIGTERM caught, if it
// has its default action and the host could not tell. The handler waits for that thread, and then lets the
// signal end the process as it would have.
#pragma once

namespace autotune::profile {

// Writes what is new, and returns whether anything was. `is_last` says that SIGTERM has come.
using Save = bool (*)(bool is_last) noexcept;

// Has `save` called now and then, until it finds nothing new. While that goes on, this costs one load.
void keep_saving(Save save) noexcept;

// For a host that keeps its own record of its signal handlers, as Python does, and so never sees ours.
void assume_host_cannot_see_handlers();

// A mutex that a Save takes. The handler must not hold up a thread that has one, so such a thread goes on
// until it has none. Each guards one thing, and there is one of each in a process.
class SaverMutex {
 public:
  enum class Guards { Recording, Files };

  constexpr explicit SaverMutex(Guards what) : index_(static_cast<int>(what)) {}

  void lock() const noexcept;
  void unlock() const noexcept;

 private:
  int index_;
};

// For the child of a fork, in which the saver and the mutexes' holders are gone.
void forget_saver() noexcept;

}  // namespace autotune::profile
