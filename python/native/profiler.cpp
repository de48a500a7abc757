#include "profiler.h"

#include "gil.h"
#include "runtime/profile/profile.h"
#include "runtime/profile/saver.h"

namespace autotune::python {
namespace {

namespace nb = nanobind;

// Writing the files may take seconds.
template <typename Work>
auto without_gil(const Work& work) {
  const GilReleased released;
  return work();
}

nb::bytes as_bytes(const std::string& path) { return nb::bytes(path.data(), path.size()); }

// A call has released the GIL by the time that it is recorded.
std::string python_stack() {
  constexpr int kMostFrames = 32;
  if (PyGILState_GetThisThreadState() == nullptr) return {};
  const nb::gil_scoped_acquire held;
  std::string text;
  auto frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (int count = 0; frame.is_valid() && !frame.is_none() && count < kMostFrames; ++count) {
    const nb::object code = frame.attr("f_code");
    const nb::str line =
        nb::str("{} {}:{}\n").format(code.attr("co_name"), code.attr("co_filename"), frame.attr("f_lineno"));
    text += nb::cast<nb::bytes>(line.attr("encode")("utf-8", "replace")).c_str();
    frame = frame.attr("f_back");
  }
  return text;
}

}  // namespace

void define_profiler(nb::module_& module) {
  profile::assume_host_cannot_see_handlers();
  profile::stack_source = python_stack;
  module.def("profile_is_on", profile::is_on, "Whether the profiler is recording.");
  module.def("profile_step", [] {
    if (profile::is_on()) without_gil(profile::step);
  });
  module.def("profile_begin_scope",
             [](const nb::bytes& name) { profile::begin_span("scope", {name.c_str(), name.size()}); });
  module.def("profile_begin_pytorch", [](const nb::bytes& name, const nb::bytes& shapes) {
    profile::begin_span("pytorch", name.c_str(), shapes.c_str());
  });
  module.def("profile_end_scope", [](bool failed) { profile::end_span(failed); });
  module.def("profile_start", [](const nb::bytes& folder) {
    without_gil([path = std::string(folder.c_str(), folder.size())] { profile::start(path); });
  });
  module.def("profile_flush", [] { return as_bytes(without_gil(profile::flush)); });
  module.def("profile_stop", [] { return as_bytes(without_gil(profile::stop)); });
  module.def("profile_stop_quietly", [] { without_gil(profile::stop_quietly); });
}

}  // namespace autotune::python
