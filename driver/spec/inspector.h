// Asks the Clang worker about a user's sources.
#pragma once

#include "driver/core/folders.h"
#include "driver/core/worker.h"
#include "driver/spec/declarations.h"
#include "driver/spec/dialects.h"
#include "driver/spec/spec.h"

namespace autotune::driver {

class Inspector {
 public:
  struct Question {
    std::vector<std::string> sources;  // included in this order
    Dialect dialect = Dialect::Cpp;
    tuner::Config macros;
    std::vector<std::string> functions;
    std::string tiling_struct;
    std::vector<std::string> flags;  // beside the options
  };

  // Throws Unavailable if there is no Clang worker.
  Inspector(const SourceFiles& files, bool is_cuda, std::vector<std::string> options, Cancelled cancelled);

  // Paths in the answer are those of the SourceFiles. C is read as C++ if it has fewer errors so, as the .c
  // files of Kernel Tuner's users do. Throws WorkFailed if Clang dies.
  Inspection ask(const Question& question);

 private:
  Inspection ask_in(Dialect dialect, const Question& question);

  std::vector<std::string> options_;
  std::vector<std::string> include_flags_;
  Cancelled cancelled_;
  ScratchFolder scratch_;
  Worker worker_;
};

// All that a spec needs to know of its sources. A manifest keeps it, so that a tuned spec needs no Clang.
struct Declarations {
  FunctionDeclaration entry;
  FunctionDeclaration reference;  // or the verifier. No name if the spec has none; so too for the next two
  FunctionDeclaration host;
  RecordDeclaration tiling;
  std::vector<Variable> device_variables;
  std::vector<std::string> passed_knobs;  // those that name a field or a parameter, and so are not macros
  std::vector<FunctionDeclaration> later_entries;
  std::vector<std::string>
      template_knobs;  // those that name a template's parameter, and are no macros either

  bool is_macro(const std::string& knob) const;
};

// Throws BadInput for a name that is not found, and WorkFailed if errors hide it in several configs.
Declarations read_declarations(const KernelSpec& spec, const SourceFiles& files, const Cancelled& cancelled);

// How Clang takes one of the spec's sources.
Dialect dialect_of(const KernelSpec& spec, const std::string& source);
// The source, after the tiling header unless it includes that itself.
std::vector<std::string> with_tiling_header(const KernelSpec& spec, const SourceFiles& files,
                                            const std::string& source);

}  // namespace autotune::driver
