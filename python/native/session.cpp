#include "session.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "gil.h"
#include "numpy_arrays.h"
#include "runtime/session/session.h"
#include "runtime/system/cpu.h"

namespace autotune::python {
namespace {

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

void open_session(Session* place, const nb::bytes& path, const nb::bytes& model, const nb::bytes& store,
                  int threads, const nb::bytes& command, std::uint64_t seed) {
  const SessionSettings settings{std::string(view_of(store)), threads > 0 ? threads : usable_cores(),
                                 std::string(view_of(command)), seed};
  const std::string_view file = view_of(path), bytes = view_of(model);
  const GilReleased released;
  new (place) Session(std::string(file), bytes, settings);
}

// `feed` is the caller's own, so its arrays stay alive.
nb::list run_session(Session& session, const std::vector<std::string>& names, const nb::dict& feed) {
  std::pmr::monotonic_buffer_resource arena;
  Values inputs;
  for (const auto [key, array] : feed) {
    const auto name = nb::cast<std::string>(key);
    inputs.emplace(name, Array::view(view_any_numpy_array(array.ptr(), name, arena), name));
  }
  std::vector<Array> outputs;
  {
    const GilReleased released;
    outputs = session.run(names, std::move(inputs));
  }
  nb::list arrays;
  for (Array& output : outputs) {
    using Owner = std::shared_ptr<void>;
    nb::capsule owner(new Owner(std::move(output.owner)),
                      [](void* held) noexcept { delete static_cast<Owner*>(held); });
    arrays.append(make_numpy_array(output.tensor(), output.dtype, std::move(owner)));
  }
  return arrays;
}

}  // namespace

void define_session(nb::module_& module) {
  nb::class_<Session>(module, "Session")
      .def("__init__", open_session)
      .def("run", run_session)
      .def_prop_ro("outline", [](const Session& self) { return write_record(self.outline()); })
      .def(
          "refresh",
          [](Session& self) {
            std::vector<int> updates;
            for (const auto& kernel : self.kernels()) {
              kernel->refresh();
              updates.push_back(kernel->serving().updates);
            }
            return updates;
          },
          nb::call_guard<GilReleased>());
}

}  // namespace autotune::python
