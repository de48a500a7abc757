// From a graph to knobs and sources.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

enum class KnobKind {
  Variant,  // changes the source
  Tiling,   // a field of the tiling struct
};

struct Knob {
  std::string name;
  KnobKind kind = KnobKind::Variant;
  std::vector<std::int64_t> values;  // ascending
  std::int64_t initial = 0;          // the analytic default, one of `values`
  bool picks_structure = false;      // it decides which loops there are
};

using Config = std::map<std::string, std::int64_t>;

// An entry point of an accelerator's source.
struct DeviceKernel {
  std::string name;
  int threads = 0;
  int shared_bytes = 0;  // asked for at launch, so missing from the compiler's report
};

struct Sources {
  std::string tiling_header;  // NAME_tiling_data.h
  std::string host;           // NAME_tiling_func.cpp
  std::string device;         // NAME_op_kernel.cpp, or .cu
  std::vector<DeviceKernel> kernels;
  std::vector<std::string> host_flags, device_flags;  // beside those of every config
};

struct GeneratorOptions {
  std::string name;  // a C identifier
  int threads = 1;
  bool force_unknown = false;  // keeps a static op's sizes and tiling as run-time values
  // For a namespace in a model's sources: they then include nothing, and do not export their descriptor.
  bool is_piece = false;
  bool same_bits = false;  // the op alone fixes the order of every sum
  bool has_reader =
      false;  // another op reads the outputs next. It changes no source, only what is worth trying
};

enum class TilingMode {
  Runtime,  // the sources depend on the variant knobs alone
  Frozen,   // the tiling knobs are constants too
};

class Generator {
 public:
  virtual ~Generator() = default;

  // The knobs to search at these sizes. Their names are the same at every size. Any mix of values is
  // valid, and every config is right over the symbols' whole ranges.
  virtual std::vector<Knob> knobs(const SymbolValues& sizes) const = 0;

  // The defaults of the op's most promising structures, the best first. Each may leave knobs out.
  virtual std::vector<Config> openings(const SymbolValues& /*sizes*/) const { return {}; }
  // Those that are worth a search in the config's structure; null for all. It lives as long as the generator.
  virtual const std::set<std::string>* knobs_in_use(const Config& /*config*/) const { return nullptr; }

  // What the knob's value does, as a phrase. Empty if its name and value say enough.
  virtual std::string in_words(const std::string& /*knob*/, std::int64_t /*value*/) const { return {}; }

  // Sources include only the tiling header and embedded_headers().
  virtual Sources generate(const Config& config, TilingMode mode) const = 0;

  // The stages that the config's sources are printed from.
  virtual std::string stages_text(const Config& config) const = 0;
};

}  // namespace autotune::codegen
