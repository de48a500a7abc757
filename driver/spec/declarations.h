// What Clang is asked about a source, and what it finds.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace autotune::driver {

struct CType {
  // Stored in manifests by number.
  enum class Form { Other, Number, Pointer, Struct, Context };

  std::string spelling;
  Form form = Form::Other;  // a constant reference to a number is a Number; any other, a Pointer
  // Of the number, or of what is pointed to: "f32", "u16", "bool"... Empty for void and for mixed structs.
  std::string element;
  int lanes = 1;           // elements in each thing pointed to: 4 for a float4
  int alignment = 1;       // of what is pointed to
  bool is_const = false;   // what is pointed to
  bool is_tiling = false;  // the struct that was asked about, or a pointer or a reference to it
  bool is_reference = false;
  std::string record;       // a struct's name, if it is one or points to one
  std::string record_file;  // where that is defined
  std::string
      record_spelling;    // as a declaration needs it: C may want `struct`, and a template its arguments
  bool is_local = false;  // points to OpenCL's local memory
  int bytes = 0;          // of a struct
  // Of a parameter that is written as an array, outermost first: a number or an expression of other
  // parameters.
  std::vector<std::string> extents;

  // A complex number, a vector or a struct of like numbers, by value or by constant reference.
  bool is_group() const {
    return !element.empty() && lanes > 1 && !is_tiling &&
           (form == Form::Other || form == Form::Struct || (is_reference && is_const));
  }
  bool is_value() const { return form == Form::Number || is_group(); }

  void fields(auto& visit) {
    visit(spelling, form, element, lanes, alignment, is_const, is_tiling, is_reference, record, record_file,
          record_spelling, is_local, bytes, extents);
  }
};

struct Variable {
  std::string name;  // empty for a parameter that has none
  CType type;
  bool has_initializer = false;  // of a struct's member
  int offset = 0;                // of a struct's member, in bytes
  std::string passed_value;      // the constant that a call in the source gives this parameter, if one does
  std::vector<Variable>
      members;  // of a parameter's struct; those of a struct within it are named outer.inner

  void fields(auto& visit) { visit(name, type, has_initializer, offset, passed_value, members); }
};

struct FunctionDeclaration {
  std::string name;  // with its namespaces
  CType result;
  std::vector<Variable> parameters;
  bool is_kernel = false;    // __global__ or __kernel
  bool is_external = false;  // neither static nor inline
  bool is_template = false;
  bool is_valid = true;
  bool is_c = false;
  bool is_helper = false;                     // a function other than main calls it
  std::vector<Variable> template_parameters;  // one that is a type has no form

  void fields(auto& visit) {
    visit(name, result, parameters, is_kernel, is_external, is_template, is_valid, is_c, is_helper,
          template_parameters);
  }
};

struct RecordDeclaration {
  std::string name;
  std::vector<Variable> members;

  void fields(auto& visit) { visit(name, members); }
};

// The source says what is wanted: `auto* autotune_function_N = &NAME;` and `typedef NAME autotune_tiling;`.
struct InspectJob {
  std::string source;  // a path
  std::vector<std::string> flags;
  int questions = 0;                // about functions
  std::string user_folder;          // only what is declared under it is listed
  std::vector<std::string> macros;  // to be watched for a second definition

  void fields(auto& visit) { visit(source, flags, questions, user_folder, macros); }
};

struct Inspection {
  std::vector<FunctionDeclaration> asked;      // by N; one that was not found has no name
  std::vector<FunctionDeclaration> functions;  // all that are defined
  RecordDeclaration tiling;                    // no name if it was not found
  std::vector<RecordDeclaration> records;
  std::vector<Variable> device_variables;  // __constant__ and __device__
  std::vector<std::string> redefined_macros;
  std::vector<std::string> undeclared_names;
  std::string errors;  // in the user's files
  int error_count = 0;

  void fields(auto& visit) {
    visit(asked, functions, tiling, records, device_variables, redefined_macros, undeclared_names, errors,
          error_count);
  }
};

inline constexpr const char* kInspectRole = "inspect";

}  // namespace autotune::driver
