// A call's way through a Kernel.
#include <algorithm>

#include "runtime/execute/call_trace.h"
#include "runtime/execute/frame.h"
#include "runtime/kernel/kernel.h"

namespace autotune {

// Places the tensors in the frame, leaving null for outputs that are not given, and solves for the symbols.
void Kernel::gather(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
                    const AutotuneRunOptions& options, Frame& frame) const {
  if (inputs.size() != passed_.size())
    bad_input("the kernel takes {}, but got {}", inputs_text(), inputs.size());
  const DLTensor** tensors = frame.tensors.data();
  for (const auto& bound : bound_) tensors[bound->input()] = &bound->tensor();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    input(i).check_type(inputs[i]);
    tensors[passed_[i]] = &inputs[i];
  }
  const std::size_t first_output = passed_.size() + bound_.size();
  for (std::size_t i = 0; first_output + i < parameters_.size(); ++i) {
    if (!outputs.empty()) parameters_[first_output + i].check_type(outputs[i]);
    tensors[first_output + i] = outputs.empty() ? nullptr : &outputs[i];
  }
  if (signature_.symbols.empty()) return;
  solver_.narrow(tensors, options.symbols, frame.symbols.data(), frame.symbol_limits.data());
  solver_.require_solved(frame.symbols.data(), frame.symbol_limits.data());
}

void Kernel::check_overlap(const Frame& frame) const {
  const std::size_t first_output = passed_.size() + bound_.size();
  for (std::size_t out = first_output; out < parameters_.size(); ++out) {
    const Extent extent = frame.extents[out];
    const int into = parameters_[out].spec().into.value_or(-1);
    if (into >= 0 && frame.args[into] != frame.args[out] && extent.begin != extent.end) {
      bad_input("{} is written over {}, so it must be the same memory", parameters_[out].label(),
                parameters_[into].label());
    }
    for (int other = 0; other < static_cast<int>(out); ++other) {
      if (other != into && extent.meets(frame.extents[other]) &&
          may_share_bytes(*frame.tensors[out], *frame.tensors[other])) {
        bad_input("{} overlaps {} in memory, which only an output's `into` allows", parameters_[out].label(),
                  parameters_[other].label());
      }
    }
  }
}

void Kernel::infer_symbols(std::span<const DLTensor> inputs, const AutotuneRunOptions& options,
                           std::int64_t* symbols) const {
  const FrameLease lease(parameters_.size(), signature_.symbols.size());
  Frame& frame = lease.frame();
  gather(inputs, {}, options, frame);
  std::copy_n(frame.symbols.begin(), signature_.symbols.size(), symbols);
  for (std::size_t i = 0; i < signature_.inputs.size(); ++i) {
    parameters_[i].check_layout(*frame.tensors[i], symbols);
  }
}

void Kernel::check_call(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
                        const AutotuneRunOptions& options, Frame& frame) const {
  if (outputs.size() != signature_.outputs.size()) {
    bad_input("the kernel has {} output{}, but got {}", signature_.outputs.size(),
              signature_.outputs.size() == 1 ? "" : "s", outputs.size());
  }
  gather(inputs, outputs, options, frame);
  for (std::size_t i = 0; const Parameter& parameter : parameters_) {
    const DLTensor& tensor = *frame.tensors[i];
    frame.extents[i] = parameter.check_layout(tensor, frame.symbols.data());
    parameter.check_memory(tensor, frame.extents[i], device_id_);
    frame.args[i++] = first_element(tensor);
  }
}

void Kernel::run(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
                 const AutotuneRunOptions& options) const {
  with_trace(*build_, [&](CallTrace* trace) {
    const FrameLease lease(parameters_.size(), signature_.symbols.size());
    check_call(inputs, outputs, options, lease.frame());
    check_overlap(lease.frame());
    executable_->run({lease.frame(), options, trace});
  });
}

void Kernel::run_into_new_outputs(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
                                  const std::int64_t* spares) const {
  const AutotuneRunOptions options = AUTOTUNE_RUN_OPTIONS_INIT;
  with_trace(*build_, [&](CallTrace* trace) {
    const FrameLease lease(parameters_.size(), signature_.symbols.size());
    check_call(inputs, outputs, options, lease.frame());
    executable_->run({lease.frame(), options, trace, spares});
  });
}

void Kernel::check_finished_runs() const {
  const int status = device().take_status();
  if (status != AUTOTUNE_KERNEL_OK) profile::note_failure("fault", build_->manifest.op.name);
  check_kernel_status(status, *build_);
}

}  // namespace autotune
