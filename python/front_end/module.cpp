// autotune._front_end: what a graph compiler in Python needs. It is apart from _native so that a process that
// only serves never loads it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "codegen/fusion/partition.h"
#include "codegen/graph/op_id.h"
#include "codegen/graph/read_json.h"
#include "runtime/base/error.h"
#include "runtime/store/manifest_json.h"
#include "runtime/store/store.h"
#include "write_watch.h"

namespace autotune::python {
namespace {

namespace nb = nanobind;
using codegen::FusionRole;

using NodeTuple = std::tuple<FusionRole, std::vector<int>, double, bool>;
using PieceTuple = std::tuple<std::vector<int>, std::vector<int>>;

std::vector<PieceTuple> partition(const std::vector<NodeTuple>& tuples) {
  std::vector<codegen::FusionNode> nodes;
  nodes.reserve(tuples.size());
  for (const auto& [role, args, bytes, is_result] : tuples) nodes.push_back({role, args, bytes, is_result});
  std::vector<PieceTuple> pieces;
  for (const codegen::Piece& piece : codegen::partition(nodes))
    pieces.emplace_back(piece.nodes, piece.outputs);
  return pieces;
}

std::tuple<std::string, std::string> identify(const std::string& text) {
  const codegen::Graph graph = codegen::read_graph_json(text, "the fused op");
  return {codegen::op_id(graph), write_signature(graph.signature)};
}

// Paths come as bytes, since they need not be UTF-8.
Store store_at(const nb::bytes& root) { return Store(std::string(root.c_str(), root.size())); }

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyObject* type = error.kind() == ErrorKind::BadInput      ? PyExc_ValueError
                     : error.kind() == ErrorKind::Unavailable ? PyExc_OSError
                                                              : PyExc_RuntimeError;
    PyErr_Format(type, "%s", error.what());
  }
}

void define_module(nb::module_& module) {
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  nb::enum_<FusionRole>(module, "Role")
      .value("INPUT", FusionRole::Input)
      .value("CONSTANT", FusionRole::Constant)
      .value("FOREIGN", FusionRole::Foreign)
      .value("SOURCE", FusionRole::Source)
      .value("VIEW", FusionRole::View)
      .value("MOVE", FusionRole::Move)
      .value("POINTWISE", FusionRole::Pointwise)
      .value("REDUCTION", FusionRole::Reduction)
      .value("PRODUCT", FusionRole::Product);
  module.attr("TYPICAL_SIZE") = codegen::kTypicalSize;
  module.def("partition", partition);
  module.def("identify", identify);
  nb::class_<WriteWatch>(module, "WriteWatch")
      .def_static("start", WriteWatch::start)
      .def("is_unchanged", &WriteWatch::is_unchanged);
  module.def("is_bundle", [](const nb::bytes& root) { return store_at(root).is_bundle(); });
  module.def("remark", [](const nb::bytes& root, const std::string& op_id, const std::string& name) {
    return store_at(root).remark(op_id, name);
  });
  module.def("put_remark", [](const nb::bytes& root, const std::string& op_id, const std::string& name,
                              const std::string& text) { store_at(root).put_remark(op_id, name, text); });
}

}  // namespace
}  // namespace autotune::python

NB_MODULE(_front_end, module) { autotune::python::define_module(module); }
