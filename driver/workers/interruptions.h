// Makes data races show, even where a kernel's threads would otherwise run one after another, as on a busy or
// small machine.
#pragma once

namespace autotune::driver {

// While it lives, the calling thread is put to sleep now and then, at moments that differ for each instance,
// and the others overtake it. There may be one at a time. Throws Unavailable.
class Interruptions {
 public:
  Interruptions();
  ~Interruptions();
  Interruptions(const Interruptions&) = delete;
  Interruptions& operator=(const Interruptions&) = delete;
};

}  // namespace autotune::driver
