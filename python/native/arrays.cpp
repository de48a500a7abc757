#include "arrays.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

#include "numpy_arrays.h"
#include "pytorch.h"
#include "runtime/base/error.h"

namespace autotune::python {
namespace {

struct ArrayType {
  PyTypeObject* type;
  const ExchangeTable* table;  // null if the type offers none that we know
  bool is_pytorch;
};

ArrayType array_type(PyTypeObject* type) {
  // A model's calls mix a few types, such as Tensor and Parameter. The GIL guards this.
  static ArrayType known[8] = {};
  static std::size_t next = 0;
  for (const ArrayType& entry : known) {
    if (entry.type == type) return entry;
  }
  const nb::object capsule =
      nb::getattr(reinterpret_cast<PyObject*>(type), "__dlpack_c_exchange_api__", nb::none());
  const ExchangeTable* table = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") != 0) {
    table = static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    while (table != nullptr && table->major != 1) table = table->older;
  }
  const ArrayType found{type, table, is_pytorch_type(type)};
  nb::handle(type).inc_ref();  // so that no other type takes its address
  nb::handle(std::exchange(known[next++ % std::size(known)], found).type).dec_ref();
  return found;
}

[[noreturn]] void refuse_array(const Parameter& parameter, const nb::python_error& error) {
  const std::string reason = nb::str(error.value()).c_str();
  bad_input("{} cannot be shared: {}", parameter.label(), reason.substr(0, reason.find('\n')));
}

nb::object python_helper(const char* name) { return nb::module_::import_("autotune._arrays").attr(name); }

// What a new array owns beside its block. Most have none.
struct Belongings {
  profile::BufferLife life;
  DeviceBuffer on_device;
};

void free_block(VersionedTensor* block) {
  delete static_cast<Belongings*>(block->context);
  std::free(block);
}

}  // namespace

DLTensor ArrayViewer::view(PyObject* array, const Parameter& parameter, bool written) {
  if (kept_.empty()) kept_.reserve(8);
  kept_.push_back(nb::borrow(array));
  if (is_numpy_array(array)) return view_numpy_array(array, parameter, written, arena_);
  const ArrayType type = array_type(Py_TYPE(array));
  if (type.is_pytorch) admit_pytorch_tensor(array, parameter, written);
  if (type.table != nullptr && type.table->export_view != nullptr) {
    DLTensor tensor{};
    if (type.table->export_view(array, &tensor) != 0) refuse_array(parameter, nb::python_error());
    return own_layout(tensor);
  }
  if (nb::hasattr(array, "__dlpack__")) return view_through_capsule(array, parameter, written);
  if (!written && parameter.dimensions().empty()) {
    const nb::object scalar = scalar_as_numpy_array(array, parameter.spec().dtype);
    if (scalar.is_valid()) return view(scalar.ptr(), parameter, false);
  }
  bad_input("{} is a {}, but the op needs a NumPy, PyTorch or other DLPack array of {} {}", parameter.label(),
            nb::inst_name(array).c_str(), dtype_name(parameter.spec().dtype),
            shape_text(parameter.spec().shape));
}

void ArrayViewer::admit_pytorch_tensor(PyObject* tensor, const Parameter& parameter, bool written) {
  // A compiled graph's outputs are new, or are inputs too.
  if (!written || autograd_ == Autograd::Respected) require_plain_values(tensor, parameter);
  if (autograd_ == Autograd::Ignored) return;
  require_untracked(tensor, parameter);
  if (!written) return;
  if (!written_tensors_.is_valid()) written_tensors_ = nb::list();
  nb::borrow<nb::list>(written_tensors_).append(nb::handle(tensor));
}

void ArrayViewer::note_writes() const {
  if (written_tensors_.is_valid()) count_writes(nb::borrow<nb::list>(written_tensors_));
}

// The array's own lists could change once the GIL is released.
DLTensor ArrayViewer::own_layout(DLTensor tensor) {
  auto* shape = static_cast<std::int64_t*>(arena_.allocate((2 * tensor.ndim + 1) * sizeof(std::int64_t)));
  for (int dim = 0; dim < tensor.ndim; ++dim) {
    shape[dim] = tensor.shape[dim];
    shape[tensor.ndim + dim] = stride_of(tensor, dim);
  }
  tensor.shape = shape;
  tensor.strides = shape + tensor.ndim;
  return tensor;
}

// The capsule is never marked as consumed, so its own destructor lets the memory go.
DLTensor ArrayViewer::view_through_capsule(PyObject* array, const Parameter& parameter, bool written) {
  bool writable = false;
  nb::object stream = nb::none();
  if (stream_) stream = nb::int_(reinterpret_cast<std::uintptr_t>(*stream_));
  try {
    const nb::object exported = python_helper("export")(nb::handle(array), stream);
    kept_.emplace_back(exported[0]);
    writable = nb::cast<bool>(exported[1]);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    refuse_array(parameter, error);
  }
  PyObject* capsule = kept_.back().ptr();
  const DLTensor* tensor = nullptr;
  if (PyCapsule_IsValid(capsule, "dltensor_versioned") != 0) {
    const auto* managed =
        static_cast<const VersionedTensor*>(PyCapsule_GetPointer(capsule, "dltensor_versioned"));
    if (managed->major == 1) {
      tensor = &managed->tensor;
      writable &= (managed->flags & (VersionedTensor::kReadOnly | VersionedTensor::kCopied)) == 0;
    }
  } else if (PyCapsule_IsValid(capsule, "dltensor") != 0) {
    tensor = &static_cast<const DLManagedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"))->dl_tensor;
  }
  if (tensor == nullptr) bad_input("{} gave no DLPack capsule of version 1 or before", parameter.label());
  if (written && !writable) bad_input("{} is read-only", parameter.label());
  return *tensor;
}

NewArray::NewArray(const Kernel& kernel, const Parameter& parameter, const std::int64_t* symbols) {
  const auto& dimensions = parameter.dimensions();
  __int128 below = 0, above = 0;
  bool empty = false;
  __int128 count = 1;
  constexpr __int128 kTooMany = __int128{1} << 58;
  for (const Parameter::Dimension& dim : dimensions) {
    const std::int64_t size = dim.size(symbols), stride = dim.stride(symbols);
    empty |= size <= 0;
    __int128& side = stride < 0 ? below : above;
    side = std::min(side + static_cast<__int128>(size - 1) * std::abs(stride), kTooMany);
    count = std::min(count * std::max<std::int64_t>(size, 0), kTooMany);
  }
  const bool gaps = below + above + 1 > count;
  const std::size_t element = byte_size(parameter.spec().dtype);
  const std::size_t bytes = empty ? 0 : static_cast<std::size_t>(below + above + 1) * element;
  const std::size_t header = sizeof(VersionedTensor) + 2 * dimensions.size() * sizeof(std::int64_t);

  // A library may save the whole of an array's memory, so the gaps between elements must not hold stale data.
  const Device& device = kernel.device();
  const std::size_t total = header + (device.is_host() ? AUTOTUNE_BUFFER_ALIGNMENT + bytes : 0);
  void* memory = gaps ? std::calloc(total, 1) : std::malloc(total);
  if (memory == nullptr) throw std::bad_alloc();
  block_.reset(new (memory) VersionedTensor{.deleter = free_block});
  Belongings* belongings = nullptr;
  if (!device.is_host() || profile::is_on()) {
    block_->context = belongings = new Belongings{{"output", kernel.build().manifest.op.name, bytes}};
  }

  const auto round_up = [](std::uintptr_t address, std::uintptr_t unit) {
    return (address + unit - 1) & -unit;
  };
  std::uintptr_t start =
      round_up(reinterpret_cast<std::uintptr_t>(memory) + header, AUTOTUNE_BUFFER_ALIGNMENT);
  constexpr std::size_t kPage = 4096, kWorthHugePages = 4 << 20;
  if (!device.is_host()) {
    belongings->on_device = DeviceBuffer(kernel.build().device, bytes);
    if (gaps) device.clear(belongings->on_device.data(), bytes);
    start = reinterpret_cast<std::uintptr_t>(belongings->on_device.data());
  } else if (bytes >= kWorthHugePages) {
    madvise(reinterpret_cast<void*>(round_up(start, kPage)), bytes - kPage, MADV_HUGEPAGE);
  }
  DLTensor& tensor = block_->tensor;
  tensor.data = reinterpret_cast<void*>(start + (empty ? 0 : static_cast<std::size_t>(below) * element));
  tensor.device = device.id();
  tensor.shape = reinterpret_cast<std::int64_t*>(block_.get() + 1);
  tensor.strides = tensor.shape + dimensions.size();
  parameter.describe(symbols, tensor);
}

nb::object NewArray::to_array(PyObject* like, DType dtype) && {
  if (like != nullptr && !is_numpy_array(like)) {
    if (const ExchangeTable* table = array_type(Py_TYPE(like)).table) {
      void* array = nullptr;
      if (table->import_owned(block_.release(), &array) != 0) throw nb::python_error();
      return nb::steal(static_cast<PyObject*>(array));
    }
    const nb::object importer = python_helper("importer_for")(nb::handle(like));
    if (!importer.is_none()) return importer(std::move(*this).to_capsule());
  }
  nb::object owner = nb::steal(PyCapsule_New(block_.get(), nullptr, [](PyObject* capsule) {
    free_block(static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule, nullptr)));
  }));
  if (!owner.is_valid()) throw nb::python_error();
  return make_numpy_array(block_.release()->tensor, dtype, std::move(owner));
}

// In DLPack's first form, which every library reads.
nb::object NewArray::to_capsule() && {
  auto managed = std::make_unique<DLManagedTensor>(block_->tensor, block_.get(), [](DLManagedTensor* self) {
    free_block(static_cast<VersionedTensor*>(self->manager_ctx));
    delete self;
  });
  nb::object capsule = nb::steal(PyCapsule_New(managed.get(), "dltensor", [](PyObject* self) {
    if (PyCapsule_IsValid(self, "dltensor") == 0) return;  // a consumer renamed it, and owns the tensor
    auto* unused = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(self, "dltensor"));
    unused->deleter(unused);
  }));
  if (!capsule.is_valid()) throw nb::python_error();
  managed.release()->manager_ctx = block_.release();
  return capsule;
}

}  // namespace autotune::python
