#include "callable.h"

#include <structmember.h>

#include <cstddef>
#include <forward_list>
#include <string>
#include <vector>

#include "call.h"

namespace autotune::python {
namespace {

// The stable ABI names these only from 3.12, but 3.10 and 3.11 have them with the same values.
constexpr unsigned kHasVectorcall = 1U << 11;
constexpr std::size_t kArgumentsOffset = std::size_t{1} << (8 * sizeof(std::size_t) - 1);

struct CallableObject {
  PyObject base;
  PyObject* (*call)(PyObject*, PyObject* const*, std::size_t, PyObject*);
  PyObject* owner;  // of the handle
  const KernelHandle* handle;
};

template <typename Body>
PyObject* raising_in_python(const Body& body) {
  try {
    return body().release().ptr();
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    raise_in_python(error);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    raise_in_python(Error(ErrorKind::Internal, error.what()));
  }
  return nullptr;
}

const KernelHandle& handle_of(PyObject* self) { return *reinterpret_cast<CallableObject*>(self)->handle; }

PyObject* call_with_vector(PyObject* self, PyObject* const* args, std::size_t count, PyObject* keywords) {
  return raising_in_python(
      [&] { return call_kernel(handle_of(self), args, count & ~kArgumentsOffset, keywords); });
}

PyObject* call_with_tuple(PyObject* self, PyObject* args, PyObject* keywords) {
  return raising_in_python([&] {
    std::vector<PyObject*> values;
    for (const nb::handle value : nb::borrow<nb::tuple>(args)) values.push_back(value.ptr());
    const std::size_t positional = values.size();
    if (keywords == nullptr) return call_kernel(handle_of(self), values.data(), positional, nullptr);
    const nb::list given = nb::borrow<nb::dict>(keywords).values();
    for (const nb::handle value : given) values.push_back(value.ptr());
    return call_kernel(handle_of(self), values.data(), positional, nb::tuple(nb::handle(keywords)).ptr());
  });
}

PyObject* new_callable(PyTypeObject* type, PyObject* args, PyObject* /*keywords*/) {
  PyObject* owner = PyTuple_Size(args) > 0 ? PyTuple_GetItem(args, 0) : Py_None;
  if (!nb::isinstance<KernelHandle>(owner) || !nb::inst_ready(owner)) {
    PyErr_SetString(PyExc_TypeError, "kernels come from autotune.tune, autotune.load and autotune.compile");
    return nullptr;
  }
  auto* self = reinterpret_cast<CallableObject*>(PyType_GenericAlloc(type, 0));
  if (self == nullptr) return nullptr;
  self->call = call_with_vector;
  self->owner = Py_NewRef(owner);
  self->handle = nb::inst_ptr<KernelHandle>(owner);
  return &self->base;
}

void delete_callable(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  Py_DECREF(reinterpret_cast<CallableObject*>(self)->owner);
  reinterpret_cast<freefunc>(PyType_GetSlot(type, Py_tp_free))(self);
  nb::handle(type).dec_ref();
}

nb::object make_type(std::string name, int bytes, std::vector<PyType_Slot> slots, PyObject* base) {
  static std::forward_list<std::string> names;  // Python 3.10 keeps the pointer
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(CallableObject, call), READONLY, nullptr}, {}};
  slots.insert(slots.end(),
               {{Py_tp_call, reinterpret_cast<void*>(call_with_tuple)}, {Py_tp_members, members}, {}});
  PyType_Spec spec = {names.emplace_front(std::move(name)).c_str(), bytes, 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | kHasVectorcall, slots.data()};
  nb::object type = nb::steal(PyType_FromSpecWithBases(&spec, base));
  if (!type.is_valid()) throw nb::python_error();
  return type;
}

}  // namespace

nb::object make_callable_type() {
  return make_type("autotune._native.Callable", sizeof(CallableObject),
                   {{Py_tp_new, reinterpret_cast<void*>(new_callable)},
                    {Py_tp_dealloc, reinterpret_cast<void*>(delete_callable)}},
                   nullptr);
}

nb::object with_vectorcall(const nb::type_object& base) {
  nb::object type = make_type(nb::type_name(base).c_str(), 0, {}, base.ptr());
  type.attr("__doc__") = base.attr("__doc__");
  return type;
}

}  // namespace autotune::python
