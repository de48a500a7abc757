#include "numpy_arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <string_view>

#include "runtime/base/error.h"
#include "runtime/kernel/dlpack_types.h"
#include "runtime/text/words.h"

namespace autotune::python {
namespace {

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

PyArray_Descr* numpy_dtype(DType dtype) {
  if (dtype != DType::BF16) {
    constexpr int kNumbers[] = {NPY_FLOAT64, NPY_FLOAT32, NPY_HALF,  0,         NPY_INT64,
                                NPY_INT32,   NPY_INT16,   NPY_INT8,  NPY_UINT8, NPY_BOOL,
                                NPY_UINT16,  NPY_UINT32,  NPY_UINT64};
    return PyArray_DescrFromType(kNumbers[static_cast<int>(dtype)]);
  }
  static PyArray_Descr* bfloat16 = nullptr;
  if (bfloat16 == nullptr &&
      PyArray_DescrConverter(nb::module_::import_("ml_dtypes").attr("bfloat16").ptr(), &bfloat16) == 0) {
    throw nb::python_error();
  }
  Py_INCREF(reinterpret_cast<PyObject*>(bfloat16));
  return bfloat16;
}

// A DLPack type code, or -1.
int dlpack_code(const PyArray_Descr* dtype) {
  if (!PyArray_ISNBO(dtype->byteorder)) return -1;
  if (dtype->type_num >= NPY_USERDEF) {
    static int bfloat16 = -1;  // the GIL guards this
    if (dtype->type_num == bfloat16) return kDLBfloat;
    if (!std::string_view(nb::type_name(dtype->typeobj).c_str()).ends_with("bfloat16")) return -1;
    bfloat16 = dtype->type_num;
    return kDLBfloat;
  }
  switch (dtype->kind) {
    case 'f':
      return kDLFloat;
    case 'i':
      return kDLInt;
    case 'u':
      return kDLUInt;
    case 'b':
      return AUTOTUNE_DL_BOOL;
    default:
      return -1;
  }
}

std::optional<DLDataType> dlpack_dtype(PyArrayObject* array) {
  const int code = dlpack_code(PyArray_DESCR(array));
  if (code < 0) return std::nullopt;
  return DLDataType{static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * PyArray_ITEMSIZE(array)),
                    1};
}

std::string dtype_text(PyArrayObject* array) {
  return nb::str(nb::handle(reinterpret_cast<PyObject*>(PyArray_DESCR(array)))).c_str();
}

template <typename Label>
DLTensor view_as(PyArrayObject* array, DLDataType dtype, std::pmr::memory_resource& arena,
                 const Label& label) {
  const auto bytes = static_cast<std::int64_t>(PyArray_ITEMSIZE(array));
  const int ndim = PyArray_NDIM(array);
  auto* shape = static_cast<std::int64_t*>(arena.allocate((2 * ndim + 1) * sizeof(std::int64_t)));
  std::int64_t* strides = shape + ndim;
  for (int dim = 0; dim < ndim; ++dim) {
    shape[dim] = PyArray_DIM(array, dim);
    strides[dim] = PyArray_STRIDE(array, dim) >> __builtin_ctzll(bytes);
    if (shape[dim] > 1 && strides[dim] * bytes != PyArray_STRIDE(array, dim))
      bad_input("{} has a stride that is not a whole number of elements", label());
  }
  return {PyArray_DATA(array), {kDLCPU, 0}, ndim, dtype, shape, strides, 0};
}

}  // namespace

bool is_numpy_array(PyObject* object) {
  if (PyArray_API == nullptr) {
    if (PyDict_GetItemString(PyImport_GetModuleDict(), "numpy") == nullptr) return false;
    import_numpy();
  }
  return PyArray_Check(object);
}

DLTensor view_numpy_array(PyObject* array, const Parameter& parameter, bool written,
                          std::pmr::memory_resource& arena) {
  auto* source = reinterpret_cast<PyArrayObject*>(array);
  const std::optional<DLDataType> dtype = dlpack_dtype(source);
  if (!dtype || !same_dtype(*dtype, to_dlpack(parameter.spec().dtype))) {
    bad_input("{} has dtype {}, but the op needs {}: convert it with astype, or tune for its own",
              parameter.label(), dtype_text(source), dtype_name(parameter.spec().dtype));
  }
  if (written && !PyArray_ISWRITEABLE(source)) bad_input("{} is read-only", parameter.label());
  return view_as(source, *dtype, arena, [&] { return parameter.label(); });
}

DLTensor view_any_numpy_array(PyObject* array, std::string_view name, std::pmr::memory_resource& arena) {
  const auto label = [&] { return "input " + quote_name(name); };
  if (!is_numpy_array(array)) bad_input("{} is not an array", label());
  auto* source = reinterpret_cast<PyArrayObject*>(array);
  const std::optional<DLDataType> dtype = dlpack_dtype(source);
  if (!dtype) bad_input("{} has dtype {}, which is not supported", label(), dtype_text(source));
  return view_as(source, *dtype, arena, label);
}

nb::object scalar_as_numpy_array(PyObject* object, DType dtype) {
  import_numpy();
  PyObject* array = nullptr;
  // Python's own numbers come first, since np.float64 is one of them too.
  if (PyBool_Check(object) || (PyLong_Check(object) && dtype != DType::Bool) ||
      (PyFloat_Check(object) && is_float(dtype))) {
    array = PyArray_FromAny(object, numpy_dtype(dtype), 0, 0, NPY_ARRAY_FORCECAST, nullptr);
  } else if (PyArray_IsScalar(object, Generic)) {
    array = PyArray_FromScalar(object, nullptr);
  } else {
    return {};
  }
  if (array == nullptr) throw nb::python_error();
  return nb::steal(array);
}

nb::object make_numpy_array(const DLTensor& tensor, DType dtype, nb::object owner) {
  import_numpy();
  std::array<npy_intp, NPY_MAXDIMS> shape, strides;
  if (tensor.ndim > NPY_MAXDIMS) bad_input("NumPy has no arrays of rank {}", tensor.ndim);
  for (int dim = 0; dim < tensor.ndim; ++dim) {
    shape[dim] = tensor.shape[dim];
    strides[dim] = tensor.strides[dim] * byte_size(dtype);
  }
  nb::object array =
      nb::steal(PyArray_NewFromDescr(&PyArray_Type, numpy_dtype(dtype), tensor.ndim, shape.data(),
                                     strides.data(), tensor.data, NPY_ARRAY_WRITEABLE, nullptr));
  if (!array.is_valid() ||
      PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), owner.release().ptr()) < 0) {
    throw nb::python_error();
  }
  return array;
}

}  // namespace autotune::python
