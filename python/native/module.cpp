// autotune._native: the runtime, for Python.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "call.h"
#include "callable.h"
#include "gil.h"
#include "gpu_call.h"
#include "prepare.h"
#include "profiler.h"
#include "runtime/base/hash.h"
#include "runtime/device/device_kinds.h"
#include "runtime/kernel/loaded_files.h"
#include "runtime/profile/tally.h"
#include "runtime/store/manifest_json.h"
#include "runtime/system/cpu.h"
#include "runtime/text/printable.h"
#include "session.h"

namespace autotune::python {
namespace {

// Paths come as bytes, since they need not be UTF-8.
std::string from_bytes(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

// `gpu` is a GPU's number, or -1 for the CPU.
const char* device_name(int gpu) { return gpu >= 0 ? "cuda" : "cpu"; }

std::vector<std::string> from_each_bytes(const std::vector<nb::bytes>& list) {
  std::vector<std::string> contents(list.size());
  std::transform(list.begin(), list.end(), contents.begin(), from_bytes);
  return contents;
}

// `signature` is empty, or the op's as the caller spells it.
KernelHandle open_kernel(const nb::bytes& store, const std::string& op, const std::string& signature,
                         int threads, int rank, const std::string& build_id, int gpu, bool is_in_graph) {
  const std::string root = from_bytes(store);
  const GilReleased released;
  if (threads == 0) threads = usable_cores();
  const Signature names = signature.empty() ? Signature{} : read_signature(signature);
  profile::start_from_environment();
  auto build = load_build(Store(root), op, {device_name(gpu), threads, rank, build_id, std::max(gpu, 0)});
  auto kernel = std::make_shared<Kernel>(build, threads, signature.empty() ? nullptr : &names);
  if (is_in_graph && gpu < 0) kernel->accept_unaligned_inputs();  // as weights in a file's mapping often are
  return {{}, std::move(kernel), is_in_graph};
}

// `compiled` is what `autotune compile --json` printed.
KernelHandle open_library(const nb::bytes& path, const std::string& name, const std::string& signature,
                          const nb::dict& compiled, const std::string& config,
                          const std::vector<nb::bytes>& values, int gpu) {
  const auto target = nb::cast<std::string>(compiled["target"]);
  const std::string device = target.substr(0, target.find(':'));
  profile::start_from_environment();
  const int threads = nb::cast<int>(compiled["threads"]);
  auto build = load_lone_library(from_bytes(path),
                                 {nb::cast<std::string>(compiled["op_id"]), name, read_signature(signature)},
                                 {.device = device, .target = target, .threads = threads}, config,
                                 from_each_bytes(values), device_kind(device).open(std::max(gpu, 0)));
  return {{}, std::make_shared<Kernel>(build, threads)};
}

// One kernel that runs the kernels of a graph as the plan says.
KernelHandle join_kernels(const std::string& name, const std::string& signature, const std::string& plan,
                          const std::vector<KernelHandle>& pieces) {
  std::vector<std::shared_ptr<const LoadedBuild>> builds;
  builds.reserve(pieces.size());
  for (const KernelHandle& piece : pieces) builds.emplace_back(piece.kernel, &piece.kernel->build());
  const auto build =
      load_lone_plan(read_plan(plan), {hash_text(plan), name, read_signature(signature)}, std::move(builds));
  auto kernel = std::make_shared<Kernel>(build, pieces[0].kernel->threads());
  kernel->accept_unaligned_inputs();
  return {{}, std::move(kernel), true};
}

// `parts` is empty, or the op's source, its signature and its values.
void report_miss(const nb::bytes& store, const std::string& name, const std::string& op_id, int threads,
                 int gpu, const std::vector<nb::bytes>& parts) {
  const Store missed_in(from_bytes(store));
  std::vector<std::string> contents = from_each_bytes(parts);
  const GilReleased released;
  std::optional<OpCopy> op;
  if (contents.size() >= 2) op = OpCopy{contents[0], contents[1], {contents.begin() + 2, contents.end()}};
  note_miss(missed_in, {name, op_id, device_name(gpu), std::max(gpu, 0),
                        threads > 0 ? threads : usable_cores(), op ? &*op : nullptr});
}

// Those of a target such as "cpu:x86-64-v4" that this machine lacks.
std::vector<std::string> missing_features(const std::string& target) {
  const auto needed = cpu_level_features(target.substr(target.find(':') + 1));
  return needed ? missing_cpu_features(*needed) : std::vector<std::string>{};
}

// All that the target's host code may use.
std::vector<std::string> target_features(const std::string& target) {
  if (target == "cpu") return host_cpu().features;
  return cpu_level_features(target.substr(target.find(':') + 1)).value_or(std::vector<std::string>{});
}

// The store, the rank and any build that were asked for.
nb::tuple origin_of(const KernelHandle& handle) {
  const BuildOrigin& origin = handle.kernel->build().origin;
  return nb::make_tuple(nb::bytes(origin.store.data(), origin.store.size()), origin.request.rank,
                        origin.request.build_id);
}

std::vector<int> ranks_of(const LoadedBuild& build) {
  std::vector<int> ranks;
  ranks.reserve(build.routes.size());
  for (const Route& route : build.routes) ranks.push_back(route.rank + 1);
  return ranks;
}

// Of one build, although an update may come at any moment.
nb::tuple serving_now(const KernelHandle& handle) {
  const std::shared_ptr<const LoadedBuild> build = handle.kernel->serving().build;
  return nb::make_tuple(write_manifest(build->manifest), ranks_of(*build));
}

nb::tuple files_of(const KernelHandle& handle) {
  LoadedFiles files = loaded_files(*handle.kernel);
  const nb::dict contents;
  for (auto& [path, bytes] : files.contents) {
    const std::string taken = std::move(bytes);  // so that large weights are not held twice
    contents[path.c_str()] = nb::bytes(taken.data(), taken.size());
  }
  return nb::make_tuple(contents, files.withdrawals);
}

int gpu_of(const KernelHandle& handle) {
  const Device& device = handle.kernel->device();
  return device.is_host() ? -1 : device.id().device_id;
}

void synchronize(const KernelHandle& handle, nb::handle stream) {
  const Kernel& kernel = *handle.kernel;
  if (!kernel.device().is_host()) wait_for_stream(kernel, stream_for(kernel, stream.ptr()));
  kernel.check_finished_runs();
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
      .def("save_constants", save_constants)
      .def("files", files_of)
      .def_prop_ro("manifest", [](Self self) { return write_manifest(self.kernel->build().manifest); })
      .def_prop_ro("signature", [](Self self) { return write_signature(self.kernel->signature()); })
      .def_prop_ro("passed_inputs", [](Self self) { return self.kernel->passed_inputs(); })
      .def_prop_ro("notes", [](Self self) { return self.kernel->serving().build->notes; })
      .def_prop_ro("threads", [](Self self) { return self.kernel->threads(); })
      .def_prop_ro("ranks", [](Self self) { return ranks_of(self.kernel->build()); })
      .def_prop_ro("origin", origin_of)
      .def_prop_ro("gpu", gpu_of)
      .def_prop_ro("serving", serving_now)
      .def_prop_ro("provisional", [](Self self) { return self.kernel->serving().provisional; })
      .def_prop_ro("updates", [](Self self) { return self.kernel->serving().updates; })
      .def(
          "refresh", [](Self self) { return self.kernel->refresh(); }, nb::call_guard<GilReleased>())
      .def("check_finished_runs", [](Self self) { self.kernel->check_finished_runs(); })
      .def("synchronize", synchronize, nb::arg("stream").none());
  module.def("printable", [](const std::string& text) { return printable(text); });
  module.def("note_miss", report_miss);
  define_profiler(module);
  define_session(module);
  module.def("open_kernel", open_kernel);
  module.def("open_library", open_library);
  module.def("join_kernels", join_kernels);
  module.def("missing_features", missing_features);
  module.def("target_features", target_features);
  module.attr("Callable") = make_callable_type();
  module.def("with_vectorcall", with_vectorcall);
  module.attr("version") = AUTOTUNE_VERSION_TEXT;
}

}  // namespace
}  // namespace autotune::python

NB_MODULE(_native, module) { autotune::python::define_module(module); }
