// A kernel spec, as it was written. docs/reference/kernels.md describes the keys.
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
  std::vector<Expression> strides;  // empty if it is dense
  std::vector<Expression> padded;   // the shape that the kernel sees, if that may be larger
  std::optional<DType> dtype;
  std::optional<BufferUse> use;
  bool is_partial = false;  // the kernel need not write every element
  bool is_constant = false;
  bool is_runtime = false;   // a number that callers pass
  bool is_returned = false;  // the function's result
  bool is_reported = false;  // a number for the objective, which no reference judges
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

// One call or launch. A kernel is a sequence of them.
struct StepSpec {
  std::string entry;
  std::map<std::string, Expression> arguments;  // for parameters that do not take their namesakes
  std::vector<Expression> grid, block;          // three each, if it is launched
  Expression shared_bytes;
};

struct ObjectiveSpec {
  Expression value{"time"};
  bool is_maximised = false;
  std::vector<Expression> limits;
};

struct KernelSpec {
  std::string name;
  FunctionSpec kernel;
  std::vector<StepSpec> steps;  // the first is the kernel's entry
  Expression repeats{"1"};      // of the whole sequence
  std::string device = "cpu";
  bool may_be_c = true;  // if its source's name says so
  std::vector<std::string> options;
  std::vector<std::string> include_dirs;
  std::optional<int> alignment;

  std::string tiling_header, tiling_struct;  // empty if there is no struct
  std::optional<FunctionSpec> host;          // either of its parts may be empty

  std::vector<tuner::Knob> knobs;
  std::vector<Expression> constraints;
  std::vector<tuner::Config> configs;  // if there are any, the only ones
  python::Scope constants;
  std::vector<Symbol> symbols;
  std::vector<ArgumentSpec> arguments;
  bool is_positional = false;

  std::optional<FunctionSpec> reference;
  std::optional<FunctionSpec> verifier;
  std::string reference_graph;
  std::vector<ExpectedSpec> reference_outputs;
  Tolerance tolerance;

  std::optional<ObjectiveSpec> objective;
  std::optional<double> budget_seconds;
  std::optional<int> trials;
  bool is_strict = true;  // otherwise a knob or a variable that the source lacks is let pass

  bool is_cuda() const { return device == "cuda"; }
  bool launches() const { return device != "cpu"; }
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
