// autotune._native: the runtime, for Python.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "call.h"
#include "runtime/store/manifest_json.h"
#include "runtime/system/cpu.h"

namespace autotune::python {
namespace {

// Paths come as bytes, since they need not be UTF-8.
std::string from_bytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// `signature` is empty, or the op's as the caller spells it.
KernelHandle open_kernel(const nb::bytes& store, const std::string& op, const std::string& signature,
                         int threads, int rank, const std::string& build_id) {
  const std::string root = from_bytes(store);
  const nb::gil_scoped_release released;
  if (threads == 0) threads = usable_cores();
  const Signature names = signature.empty() ? Signature{} : read_signature(signature);
  auto program = load_program(Store(root), op, {"cpu", threads, rank, build_id});
  return {{}, std::make_shared<Kernel>(std::move(program), threads, signature.empty() ? nullptr : &names)};
}

// `compiled` is what `autotune compile --json` printed.
KernelHandle open_library(const nb::bytes& path, const std::string& name, const std::string& signature,
                          const nb::dict& compiled, const std::string& config,
                          const std::vector<nb::bytes>& values) {
  std::vector<std::string> contents(values.size());
  std::transform(values.begin(), values.end(), contents.begin(), from_bytes);
  const int threads = nb::cast<int>(compiled["threads"]);
  auto program = load_lone_library(
      from_bytes(path), {nb::cast<std::string>(compiled["op_id"]), name, read_signature(signature)},
      {.target = nb::cast<std::string>(compiled["target"]), .threads = threads}, config, contents);
  return {{}, std::make_shared<Kernel>(std::move(program), threads)};
}

// Those of a target such as "cpu:x86-64-v4" that this machine lacks.
std::vector<std::string> missing_features(const std::string& target) {
  const auto needed = cpu_level_features(target.substr(target.find(':') + 1));
  return needed ? missing_cpu_features(*needed) : std::vector<std::string>{};
}

std::vector<int> ranks_in_use(const KernelHandle& handle) {
  std::vector<int> ranks;
  for (const Route& route : handle.kernel->program().routes) ranks.push_back(route.rank + 1);
  return ranks;
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise_in_python(error);
  }
}

void define_module(nb::module_& module) {
  // Kernels often live as long as the interpreter does, in a model or a cache.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  using Self = const KernelHandle&;
  nb::class_<KernelHandle>(module, "Handle")
      .def("prepare", prepare_kernel, nb::arg("constants"), nb::arg("sizes").none())
      .def_prop_ro("manifest", [](Self self) { return write_manifest(self.kernel->program().manifest); })
      .def_prop_ro("signature", [](Self self) { return write_signature(self.kernel->signature()); })
      .def_prop_ro("passed_inputs", [](Self self) { return self.kernel->passed_inputs(); })
      .def_prop_ro("notes", [](Self self) { return self.kernel->program().notes; })
      .def_prop_ro("threads", [](Self self) { return self.kernel->threads(); })
      .def_prop_ro("ranks", ranks_in_use);
  module.def("open_kernel", open_kernel);
  module.def("open_library", open_library);
  module.def("missing_features", missing_features);
  module.attr("Callable") = make_callable_type();
  module.attr("version") = AUTOTUNE_VERSION_TEXT;
}

}  // namespace
}  // namespace autotune::python

NB_MODULE(_native, module) { autotune::python::define_module(module); }
