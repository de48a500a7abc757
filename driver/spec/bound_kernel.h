// A spec, matched with the declarations in its sources.
#pragma once

#include "driver/spec/inspector.h"
#include "runtime/base/signature.h"

namespace autotune::driver {

struct Buffer {
  ArgumentSpec spec;  // with its name filled in
  DType dtype = DType::F32;
  std::vector<std::int64_t> shape;
  BufferUse use = BufferUse::Read;
  int alignment = 1;
  int slot = -1;  // among the op's inputs and then outputs; none for scratch

  std::int64_t count() const;
  std::int64_t bytes() const { return count() * byte_size(dtype); }
  bool is_input() const { return use == BufferUse::Read || use == BufferUse::Update; }
  bool is_output() const { return use == BufferUse::Write || use == BufferUse::Update; }
};

// What a parameter or a field is given.
struct Binding {
  enum class Kind { Buffer, Number, Tiling, Context };
  Kind kind = Kind::Number;
  Variable variable;
  std::size_t buffer = 0;
  Expression value;  // of the knobs and the kernel's scope
};

struct BoundKernel {
  KernelSpec spec;
  SourceFiles files;
  Declarations declarations;

  python::Scope scope;  // the constants, and the numbers that no config changes
  tuner::Space space;
  std::vector<Buffer> buffers;
  Signature signature;
  std::vector<Binding> entry, reference, host;  // one for each parameter
  std::vector<Binding> fields;                  // those that the spec sets
  std::vector<std::string> notes;

  python::Scope scope_with(const tuner::Config& config) const;
  // A grid's size may be the bare name of a field, which the host function computes.
  bool is_computed_field(const Expression& expression) const;
};

// Throws BadInput, naming the argument or the knob that does not fit.
BoundKernel bind_kernel(KernelSpec spec, SourceFiles files, Declarations declarations);

// Throws BadInput.
Buffer make_buffer(const BoundKernel& kernel, const ArgumentSpec& argument, const CType& type);

// "f32" and "u16" as f32 and i16; nothing for the empty text.
std::optional<DType> dtype_of_element(const std::string& element);
// Throws BadInput if the type cannot hold the value.
void require_fit(const python::Value& value, const CType& type);

// The knobs with their kinds, under the constraints. If the first values break one, the default moves.
tuner::Space make_spec_space(BoundKernel& kernel);

}  // namespace autotune::driver
