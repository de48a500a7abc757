#include "call.h"

#include <algorithm>
#include <cstddef>
#include <memory_resource>
#include <string_view>

#include "arrays.h"
#include "gil.h"
#include "gpu_call.h"

namespace autotune::python {
namespace {

template <typename T>
using ArenaVector = std::pmr::vector<T>;

std::string_view text_of(PyObject* text) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text, &size);
  if (bytes == nullptr) throw nb::python_error();
  return {bytes, static_cast<std::size_t>(size)};
}

// One call, whose lists live on the stack unless the op has dozens of tensors.
class Call {
 public:
  explicit Call(const KernelHandle& handle) : handle_(handle), kernel_(*handle.kernel) {}

  nb::object run(PyObject* const* args, std::size_t positional, PyObject* keywords) {
    read_arguments(args, positional, keywords);
    if (on_gpu()) {
      viewer_.use_stream(stream_ = stream_for(kernel_, given_stream_));
    } else if (given_stream_ != nullptr) {
      bad_input("`stream` is for CUDA kernels, and this one runs on the CPU");
    }
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      tensors_.push_back(viewer_.view(inputs_[i], kernel_.input(i), false));
    }
    const ArenaVector<std::int64_t> sizes = read_sizes(kernel_, sizes_, arena_);
    AutotuneRunOptions options = options_with(sizes);
    options.stream = stream_;
    place_outputs(options);
    try {
      const GilReleased released;
      const std::span<const DLTensor> all = tensors_;
      kernel_.run(all.first(inputs_.size()), all.subspan(inputs_.size()), options);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::BadInput) viewer_.note_writes();
      throw;
    }
    viewer_.note_writes();
    return results();
  }

 private:
  bool on_gpu() const { return !kernel_.device().is_host(); }

  void read_arguments(PyObject* const* args, std::size_t positional, PyObject* keywords) {
    const std::size_t count = kernel_.passed_inputs().size();
    if (positional > count) refuse_count(fmt::format("got {}", positional));
    inputs_.resize(count);
    tensors_.reserve(count + kernel_.signature().outputs.size());
    std::copy_n(args, positional, inputs_.begin());
    for (Py_ssize_t k = 0; keywords != nullptr && k < Py_SIZE(keywords); ++k) {
      read_keyword(text_of(PyTuple_GetItem(keywords, k)), args[positional + k]);
    }
    for (std::size_t i = positional; i < count; ++i) {
      if (inputs_[i] == nullptr) refuse_count(fmt::format("'{}' is missing", kernel_.input(i).spec().name));
    }
  }

  void read_keyword(std::string_view name, PyObject* value) {
    if (name == "out" || name == "sizes") {
      (name == "out" ? out_ : sizes_) = value == Py_None ? nullptr : value;
      return;
    }
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (kernel_.input(i).spec().name != name) continue;
      if (inputs_[i] != nullptr) bad_input("{} is given twice", kernel_.input(i).label());
      inputs_[i] = value;
      return;
    }
    if (name != "stream") refuse_count(fmt::format("got '{}'", name));
    given_stream_ = value == Py_None ? nullptr : value;
  }

  [[noreturn]] void refuse_count(const std::string& problem) const {
    bad_input("the kernel takes {}, but {}", kernel_.inputs_text(), problem);
  }

  void read_out() {
    const std::size_t count = kernel_.signature().outputs.size();
    outputs_.resize(count);
    if (out_ == nullptr) return;
    const bool is_tuple = PyTuple_CheckExact(out_) || PyTuple_Check(out_);
    const bool listed = is_tuple || PyList_Check(out_);
    const std::size_t given = listed ? Py_SIZE(out_) : 1;
    if (given != count)
      bad_input("the kernel has {} output{}, but `out` has {}", count, count == 1 ? "" : "s", given);
    for (std::size_t i = 0; i < count; ++i) {
      const auto at = static_cast<Py_ssize_t>(i);
      PyObject* array = is_tuple ? PyTuple_GetItem(out_, at) : listed ? PyList_GetItem(out_, at) : out_;
      if (array != Py_None) outputs_[i] = nb::borrow(array);
    }
  }

  // Each output is the caller's array, the input that it goes into, or new memory.
  void place_outputs(const AutotuneRunOptions& options) {
    read_out();
    ArenaVector<std::int64_t> symbols(&arena_);
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const Parameter& output = kernel_.output(i);
      if (!outputs_[i].is_valid() && output.spec().into && kernel_.overwritten_input(i) >= 0) {
        outputs_[i] = nb::borrow(inputs_[kernel_.overwritten_input(i)]);
        returns_out_ = false;
      }
      if (outputs_[i].is_valid()) {
        tensors_.push_back(viewer_.view(outputs_[i].ptr(), output, true));
        continue;
      }
      if (symbols.empty() && !kernel_.signature().symbols.empty()) {
        symbols.resize(kernel_.signature().symbols.size());
        kernel_.infer_symbols({tensors_.data(), inputs_.size()}, options, symbols.data());
      }
      tensors_.push_back(new_output(i, symbols.data()));
      returns_out_ = false;
    }
  }

  DLTensor new_output(std::size_t index, const std::int64_t* symbols) {
    const Parameter& output = kernel_.output(index);
    if (on_gpu()) {
      // An array on the wrong device must be named as the mistake, and not choose the allocator.
      for (std::size_t i = 0; i < inputs_.size(); ++i) {
        if (tensors_[i].device.device_type == kDLCPU)
          kernel_.input(i).check_memory(tensors_[i], {0, 1}, kernel_.device().id());
      }
      outputs_[index] = new_library_output(kernel_, output, symbols, model_array(), stream_);
      if (outputs_[index].is_valid()) return viewer_.view(outputs_[index].ptr(), output, true);
    }
    fresh_.resize(outputs_.size());
    fresh_[index] = NewArray(kernel_, output, symbols);
    return fresh_[index].tensor();
  }

  // The first array that the caller gave, whose library the new outputs take.
  PyObject* model_array() const {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (tensors_[i].ndim > 0 && !kernel_.input(i).spec().on_host) return inputs_[i];
    }
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (!kernel_.input(i).spec().on_host && nb::hasattr(inputs_[i], "__dlpack__")) return inputs_[i];
    }
    return handle_.model_array.ptr();
  }

  nb::object results() {
    if (returns_out_ && out_ != nullptr && PyTuple_CheckExact(out_)) return nb::borrow(out_);
    nb::object tuple = nb::steal(PyTuple_New(std::ssize(outputs_)));
    if (!tuple.is_valid()) throw nb::python_error();
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      if (!outputs_[i].is_valid()) {
        outputs_[i] = on_gpu() ? adopt_gpu_output(handle_.kernel, std::move(fresh_[i]).to_capsule(),
                                                  model_array(), stream_)
                               : std::move(fresh_[i]).to_array(model_array(), kernel_.output(i).spec().dtype);
      }
      PyTuple_SetItem(tuple.ptr(), static_cast<Py_ssize_t>(i), outputs_[i].release().ptr());
    }
    return tuple;
  }

  const KernelHandle& handle_;
  const Kernel& kernel_;
  alignas(std::max_align_t) std::byte stack_[4096];
  std::pmr::monotonic_buffer_resource arena_{stack_, sizeof stack_, std::pmr::new_delete_resource()};
  ArrayViewer viewer_{arena_, handle_.is_in_graph ? Autograd::Ignored : Autograd::Respected};
  ArenaVector<PyObject*> inputs_{&arena_};
  ArenaVector<nb::object> outputs_{&arena_};
  ArenaVector<NewArray> fresh_{&arena_};
  ArenaVector<DLTensor> tensors_{&arena_};  // the inputs, then the outputs
  PyObject* out_ = nullptr;
  PyObject* sizes_ = nullptr;
  PyObject* given_stream_ = nullptr;
  void* stream_ = nullptr;
  bool returns_out_ = true;
};

}  // namespace

nb::object call_kernel(const KernelHandle& handle, PyObject* const* args, std::size_t positional,
                       PyObject* keywords) {
  return Call(handle).run(args, positional, keywords);
}

ArenaVector<std::int64_t> read_sizes(const Kernel& kernel, nb::handle sizes,
                                     std::pmr::memory_resource& arena) {
  ArenaVector<std::int64_t> values(&arena);
  if (!sizes.is_valid() || sizes.is_none()) return values;
  if (!nb::isinstance<nb::dict>(sizes)) bad_input("`sizes` must be a dict, such as {{\"T\": 512}}");
  const std::vector<Symbol>& symbols = kernel.signature().symbols;
  values.assign(symbols.size(), AUTOTUNE_INFER);
  for (const auto [key, value] : nb::borrow<nb::dict>(sizes)) {
    const nb::str name(key);
    const auto symbol = std::find_if(symbols.begin(), symbols.end(),
                                     [&](const Symbol& known) { return known.name == name.c_str(); });
    if (symbol == symbols.end()) bad_input("the op has no symbol '{}'", name.c_str());
    if (!nb::try_cast(value, values[symbol - symbols.begin()])) {
      bad_input("the size of {} must be an integer", symbol->name);
    }
  }
  return values;
}

AutotuneRunOptions options_with(const ArenaVector<std::int64_t>& sizes) {
  return {.struct_size = sizeof(AutotuneRunOptions), .symbols = sizes.empty() ? nullptr : sizes.data()};
}

void raise_in_python(const Error& error) {
  const char* name = dynamic_cast<const NotFoundError*>(&error) != nullptr ? "NotFoundError"
                     : error.kind() == ErrorKind::WorkFailed               ? "WorkFailedError"
                     : error.kind() == ErrorKind::BadInput                 ? "BadInputError"
                     : error.kind() == ErrorKind::Unavailable              ? "UnavailableError"
                                                                           : "InternalError";
  const nb::object errors = nb::steal(PyImport_ImportModule("autotune._errors"));
  if (!errors.is_valid()) return;
  const nb::object type = nb::steal(PyObject_GetAttrString(errors.ptr(), name));
  if (type.is_valid()) PyErr_Format(type.ptr(), "%s", error.what());  // replaces what is not UTF-8
}

}  // namespace autotune::python
