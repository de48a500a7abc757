// A spec, matched with the declarations in its sources.
#pragma once

#include "driver/spec/inspector.h"
#include "runtime/base/signature.h"

namespace autotune::driver {

struct Buffer {
  ArgumentSpec spec;  // with its name filled in
  DType dtype = DType::F32;
  std::vector<std::int64_t> shape;  // at the kernel's sizes
  Shape sizes, strides;             // as formulas of the symbols
  std::vector<Expression> padded;   // the shape that a config sees, if that depends on knobs
  BufferUse use = BufferUse::Read;
  int alignment = 1;
  bool on_host = false;  // as TensorSpec's
  int slot = -1;         // among the op's inputs and then outputs; none for scratch
  int output_slot = -1;  // the same, but for an update that of its result

  std::int64_t count() const;
  std::int64_t bytes() const { return count() * byte_size(dtype); }
  bool is_input() const { return use == BufferUse::Read || use == BufferUse::Update; }
  bool is_output() const { return use == BufferUse::Write || use == BufferUse::Update; }
};

// What a parameter or a field is given.
struct Binding {
  enum class Kind {
    Buffer,
    BufferBefore,  // for a verifier: an updated tensor as it was
    Scalar,        // the one element of a buffer
    Number,
    Struct,
    LocalMemory,  // `value` is its bytes
    Tiling,
    Context,
  };
  Kind kind = Kind::Number;
  Variable variable;
  std::size_t buffer = 0;
  Expression value;              // of the knobs and the kernel's scope
  std::vector<Binding> members;  // those of a struct that the spec sets
};

struct BoundCall {
  StepSpec step;
  std::vector<Binding> parameters;
  std::optional<std::size_t> result;  // the buffer that takes it
  bool is_c = false;
};

struct BoundKernel {
  KernelSpec spec;
  SourceFiles files;
  Declarations declarations;
  SymbolValues sizes;                // the least, until at() gives others
  python::Scope scope;               // the constants, and the numbers that no config changes, at those sizes
  std::map<std::string, Size> open;  // the numbers that follow the symbols
  tuner::Space space;
  std::vector<Buffer> buffers;
  Signature signature;
  std::vector<BoundCall> steps;
  BoundCall judge;              // the reference function, or the verifier
  std::vector<Binding> host;    // one for each parameter
  std::vector<Binding> fields;  // those that the spec sets
  std::vector<std::string> notes;

  BoundKernel at(const SymbolValues& other_sizes) const;
  python::Scope scope_with(const tuner::Config& config) const;
  bool is_knob(const std::string& name) const;
  bool is_open(const Expression& expression) const;
  // A grid's size may be the bare name of a field, which the host function computes.
  bool is_computed_field(const Expression& expression) const;
};

// The bindings of these calls, each followed by those of its members.
std::vector<const Binding*> all_bindings(std::span<const BoundCall> calls);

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
