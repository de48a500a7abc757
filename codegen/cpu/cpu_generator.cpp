#include "codegen/cpu/cpu_generator.h"

#include "codegen/cpu/kernel_printer.h"
#include "codegen/emit/print_program.h"

namespace autotune::codegen {
namespace cpu {
namespace {

const Program& chosen_program(const Lowerings& programs, const Config& config) {
  const auto splits = config.find(std::string(kSplitColumns));
  return splits == config.end() || splits->second != 0 ? programs.split : *programs.unsplit;
}

class CpuGenerator final : public Generator {
 public:
  CpuGenerator(const Graph& graph, const CpuTarget& target, GeneratorOptions options)
      : symbols_(graph.signature.symbols),
        target_(target),
        options_(std::move(options)),
        programs_(lower_for_cpu(graph, target, options_.threads)),
        knobs_(list_knobs(programs_, target_, options_.threads, {})) {}

  std::vector<Knob> knobs(const SymbolValues& sizes) const override {
    return sizes.empty() ? knobs_ : list_knobs(programs_, target_, options_.threads, sizes);
  }

  Sources generate(const Config& config, TilingMode mode) const override {
    HostFunction host = start_host_function(options_, knobs_, config, mode);
    Config complete = config;
    for (const Knob& knob : knobs_) complete.emplace(knob.name, knob.initial);
    const Schedule schedule(complete, target_, programs_.slices ? 1 : options_.threads);
    const Program& program = chosen_program(programs_, complete);
    SizeSpelling sizes(symbols_, options_.force_unknown);
    std::string device = print_kernel(program, programs_.slices, schedule, sizes, host);
    return {print_tiling_header(host, sizes), print_host_source(host, sizes), std::move(device)};
  }

  std::string stages_text(const Config& config) const override {
    return print_program(chosen_program(programs_, config));
  }

 private:
  std::vector<Symbol> symbols_;
  CpuTarget target_;
  GeneratorOptions options_;
  Lowerings programs_;
  std::vector<Knob> knobs_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Generator> make_cpu_generator(const Graph& graph, const CpuTarget& target,
                                              GeneratorOptions options) {
  return std::make_unique<cpu::CpuGenerator>(graph, target, std::move(options));
}

}  // namespace autotune::codegen
