// The part of a wrapper that calls or launches the user's functions, and the numbers that it keeps for them.
#pragma once

#include "driver/spec/number_printer.h"
#include "driver/spec/wrapper.h"

namespace autotune::driver {

// The user's macros are in force in what it writes, so every name there starts with at_ or autotune_.
class CallWriter {
 public:
  // Unless it `keeps_constants`, a function gets those as literals.
  CallWriter(const BoundKernel& kernel, Role role, const tuner::Config& config, NumberPrinter& numbers,
             bool keeps_constants);

  std::span<const BoundCall> calls() const { return calls_; }
  bool launches() const { return launches_; }
  std::string global(const std::string& name) const { return calls_[0].is_c ? name : "::" + name; }

  // These write the members of AutotuneCall, what fills them, and the body of the function that runs.
  void declare(codegen::SourceWriter& out) const;
  void fill(codegen::SourceWriter& out);
  void run(codegen::SourceWriter& out);

  // An argument of a host function, for a Number or the Tiling.
  std::string argument(const Binding& binding, codegen::SourceWriter& out);

 private:
  bool has_room(const Buffer& buffer) const;
  void fill_room(std::size_t index, codegen::SourceWriter& out);
  void take_tensors(codegen::SourceWriter& out) const;
  std::string kept(const Binding& binding) const;
  void call(const BoundCall& call, codegen::SourceWriter& out);
  void launch(std::size_t step, codegen::SourceWriter& out) const;
  std::string address_of(const Binding& binding) const;
  std::string kind_of(const Binding& binding) const;

  const BoundKernel& kernel_;
  Role role_;
  const tuner::Config& config_;
  NumberPrinter& numbers_;
  std::span<const BoundCall> calls_;
  bool launches_;
  std::vector<const Binding*> kept_;
};

}  // namespace autotune::driver
