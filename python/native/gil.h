// Lets other Python threads run.
#pragma once

#include <Python.h>
#include <unistd.h>

namespace autotune::python {

class GilReleased {
 public:
  GilReleased() = default;
  // Before 3.14, Python ends a daemon thread that asks for the GIL at exit by unwinding its stack. That would
  // abort the process, or free objects without the GIL, so the thread sleeps until the process has gone.
  ~GilReleased() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) pause();
    }
  }
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;

 private:
  PyThreadState* const state_ = PyEval_SaveThread();
};

}  // namespace autotune::python
