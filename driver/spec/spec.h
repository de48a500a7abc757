// A kernel spec, as it was written. docs/kernels.md describes the keys.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "driver/expression/expression.h"
#include "runtime/base/dtype.h"
#include "tuner/space/space.h"

namespace autotune::driver {

using python::Expression;

// Where a tensor's values come from. With none of these they are random, to suit the dtype.
struct Fill {
  std::optional<std::pair<double, double>> range;
  std::optional<Expression> formula;  // of the row-major position, i
  std::string file;
  std::string checksum;  // of the file, when the spec was read
  std::uint64_t seed = 0;

  bool is_exact() const { return formula || !file.empty(); }
};

struct Tolerance {
  std::optional<double> absolute, relative;
  std::optional<double> total;       // of the errors of all the elements
  std::optional<double> negligible;  // an error that passes whatever the relative tolerance

  bool is_given() const { return absolute || relative || total || negligible; }
};

enum class BufferUse { Read, Write, Update, Scratch };

struct ArgumentSpec {
  std::string name;                 // may be empty in a list
  std::optional<Expression> value;  // of a number; the rest is for a tensor
  std::vector<Expression> shape;
  std::optional<DType> dtype;
  std::optional<BufferUse> use;
  bool is_partial = false;  // the kernel need not write every element
  bool is_constant = false;
  Fill fill;
  std::string variable;  // a CUDA variable that gets a copy
  bool is_only_variable = false;
};

struct FunctionSpec {
  std::string source;
  std::string entry;
};

struct ExpectedSpec {
  std::string name;
  Fill fill;
  Tolerance tolerance;
};

struct KernelSpec {
  std::string name;
  FunctionSpec kernel;
  bool is_cuda = false;
  std::vector<std::string> options;
  std::vector<std::string> include_dirs;
  int alignment = 1;

  std::string tiling_header, tiling_struct;  // empty if there is no struct
  std::optional<FunctionSpec> host;          // either of its parts may be empty

  std::vector<tuner::Knob> knobs;
  std::vector<Expression> constraints;
  python::Scope constants;
  std::vector<ArgumentSpec> arguments;
  bool is_positional = false;
  std::vector<Expression> grid, block;  // three each, for CUDA
  Expression shared_bytes;

  std::optional<FunctionSpec> reference;
  std::string reference_graph;
  std::vector<ExpectedSpec> reference_outputs;
  Tolerance tolerance;

  std::optional<double> budget_seconds;
  std::optional<int> trials;
  bool is_strict = true;  // otherwise a knob or a variable that the source lacks is let pass
};

bool is_spec_document(const nlohmann::ordered_json& document);
// Throws BadInput.
KernelSpec read_kernel_spec(const nlohmann::ordered_json& document);

// A knob's values, from a list, a Python expression for one, or a single number.
std::vector<tuner::Value> read_knob_values(const nlohmann::ordered_json& values,
                                           const python::Scope& constants);
python::Value to_python(const tuner::Value& value);
python::Value json_to_python(const nlohmann::ordered_json& value);

}  // namespace autotune::driver
