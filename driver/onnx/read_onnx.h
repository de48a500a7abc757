// An ONNX model as a graph, and ONNX's tensor files.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "codegen/graph/expansions.h"
#include "codegen/graph/graph.h"
#include "driver/core/buckets.h"
#include "driver/onnx/coverage.h"
#include "driver/onnx/model.h"
#include "runtime/session/records.h"

namespace autotune::driver {

bool looks_like_onnx(std::string_view bytes);

// `path` is the model's file, beside which its external data is. Of the `given` inputs, those that decide a
// shape become constants and leave the signature. A symbol's range grows to hold the given inputs and each of
// `sizes`. Throws BadInput with the source's name, the node and the cause.
codegen::Graph read_onnx(std::string_view bytes, std::string_view source_name,
                         const std::optional<std::string>& path,
                         const std::map<std::string, Tensor>& given = {}, const Dims& sizes = {});

// The model as it is written, with no node translated. Throws BadInput if it needs an op that we lack.
Outline read_outline(std::string_view bytes, std::string_view source_name);

// How a session finds an op of a model.
struct SessionEntry {
  std::string file_id, model_id;
  Outline outline;
  StepRecord step;  // without the op's id and signature
};

struct OnnxGraph {
  codegen::Graph graph;
  Coverage coverage;
  std::optional<bool> cut;  // what its metadata asks for
  bool lacks_ops = false;   // a node was left out for its op, and not only for its operands
  SymbolValues given_sizes;
  SessionEntry entry;  // its ids are empty if no session can use it
};

// The same, but a model that cannot be read whole is read around the nodes that are in the way. Such a graph
// embeds no values, since it never runs.
OnnxGraph read_onnx_in_part(std::string_view bytes, std::string_view source_name,
                            const std::optional<std::string>& path,
                            const std::map<std::string, Tensor>& given, const Dims& sizes,
                            codegen::Expansions expansions = codegen::Expansions::Current);
// What a session is to do next. There is no graph if that is a control step. With `is_plain` it is the op
// that the other commands read, as a bundle has it. Throws Unavailable if the model is not the request's.
OnnxGraph read_onnx_step(std::string bytes, std::string_view source_name,
                         const std::optional<std::string>& path, const StepRequest& request, bool is_plain);
// As read_onnx_in_part(), for a model that is loaded. Its errors do not name a source.
OnnxGraph translate_model(const onnx::Model& model, const std::map<std::string, Tensor>& given,
                          const Dims& sizes);

// A TensorProto's name and contents, or nothing if the bytes are something else. Throws BadInput.
std::optional<std::pair<std::string, Tensor>> read_tensor_proto(std::string_view bytes,
                                                                std::string_view origin);

}  // namespace autotune::driver
