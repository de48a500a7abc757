// The tiling struct, the host function that fills it, and the library's descriptor.
#pragma once

#include <functional>
#include "codegen/emit/generator.h"
#include "codegen/emit/source_writer.h"
#include "codegen/emit/spelling.h"

namespace autotune::codegen {

inline constexpr const char* kExported = R"(extern "C" __attribute__((visibility("default"))))";

// A field of the tiling struct. `value` is a source expression over the symbols, knobs and earlier fields.
struct TilingField {
  std::string name;
  std::string value;
  std::string type = "i64";
};

struct HostFunction {
  std::string name;
  // The tiling knobs and their values. The values reach the source only when frozen.
  std::vector<std::pair<std::string, std::int64_t>> knobs;
  bool frozen = false;
  bool is_piece = false;
  std::vector<TilingField> fields;
  // What the fields need before the struct.
  std::set<std::string> includes{"autotune/scalar.h"};
  std::vector<std::string> declarations;
  std::string workspace_bytes = "0";
  std::string packed_bytes = "0";
  bool has_prepare = false;
  // As in the descriptor.
  std::string packing;
  std::vector<int> spared_inputs;

  // A piece leaves that to its model's source.
  void include(SourceWriter& out, std::string_view header) const;
  // Adds a field at the workspace's end, and returns the expression for its offset.
  std::string reserve_workspace(const std::string& field, const std::string& bytes);
};

// One with the tiling knobs filled in. Throws BadInput if the config lacks a value that the sources need.
HostFunction start_host_function(const GeneratorOptions& options, const std::vector<Knob>& knobs,
                                 const Config& config, TilingMode mode);

// "tiling.tile_rows" for TILE_ROWS.
std::string knob_field(std::string_view knob);
// The heads of NAME_run and NAME_prepare, which the kernel source defines.
std::string run_signature(const std::string& name);
std::string prepare_signature(const std::string& name);

std::string print_tiling_header(const HostFunction& host, const SizeSpelling& sizes);
std::string print_host_source(const HostFunction& host, const SizeSpelling& sizes);

// Gives each temporary that the steps use a place, sharing places between temporaries of one size that are
// never live together. `reserve` takes a field's name and bytes. Returns the expression for each one's
// offset.
std::map<BufferId, std::string> place_temporaries(
    std::vector<std::set<BufferId>> steps, const std::vector<Buffer>& buffers, const SizeSpelling& sizes,
    const std::function<std::string(const std::string&, const std::string&)>& reserve);
// In the workspace, with each stage as a step.
std::map<BufferId, std::string> place_temporaries(const Program& program, const SizeSpelling& sizes,
                                                  HostFunction& host);

}  // namespace autotune::codegen
