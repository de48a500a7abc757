#include "driver/onnx/read_onnx.h"

#include <ranges>
#include <set>

#include "codegen/graph/json_fields.h"
#include "driver/onnx/model_reader.h"
#include "driver/onnx/scopes.h"
#include "runtime/session/model_id.h"

namespace autotune::driver {
namespace {

template <typename Read>
auto naming_source(std::string_view source_name, const Read& read) {
  return codegen::with_context([&] { return source_name; }, read);
}

std::string current_model_id(const SessionEntry& entry, const std::optional<std::string>& path) {
  return id_of_model(entry.file_id, path.value_or(""), entry.outline.data_locations);
}

// The op answers calls that pass the inputs with no default, and the given ones.
std::string plain_situation(const Outline& outline, const std::map<std::string, Tensor>& given) {
  std::set<std::string> names;
  for (const Declaration& input : outline.inputs) names.insert(input.name);
  for (const Declaration& input : outline.defaults) {
    if (given.contains(input.name)) names.insert(input.name);
  }
  return situation_of("", names);
}

// A large one has only its shape.
std::map<std::string, Tensor> tensors_in_hand(const StepRequest& request) {
  std::map<std::string, Tensor> tensors;
  for (const ValueInHand& value : request.values) {
    const DType dtype = parse_dtype(value.declared.dtype).value_or(DType::F32);
    const Size count = element_count({value.shape.begin(), value.shape.end()});
    if ((count.upper() <= kMostDecidingElements ? count * byte_size(dtype) : 0) != std::ssize(value.bytes))
      bad_input("the request's value {} does not fit its shape", value.declared.name);
    tensors[value.declared.name] = Tensor::of_text(
        dtype, value.shape, {reinterpret_cast<const char*>(value.bytes.data()), value.bytes.size()});
  }
  return tensors;
}

}  // namespace

OnnxGraph translate_model(const onnx::Model& model, const std::map<std::string, Tensor>& given,
                          const Dims& sizes) {
  return onnx::ModelReader(model, given, sizes).read_whole_or_part();
}

Outline read_outline(std::string_view bytes, std::string_view source_name) {
  return naming_source(source_name, [&] {
    const onnx::Model model = onnx::load_model(bytes, std::nullopt);
    onnx::ModelReader(model, {}, {}).require_known_ops();
    return onnx::outline_of(model);
  });
}

codegen::Graph read_onnx(std::string_view bytes, std::string_view source_name,
                         const std::optional<std::string>& path, const std::map<std::string, Tensor>& given,
                         const Dims& sizes) {
  return naming_source(source_name, [&] {
    return onnx::ModelReader(onnx::load_model(bytes, path), given, sizes).read_whole().graph;
  });
}

OnnxGraph read_onnx_in_part(std::string_view bytes, std::string_view source_name,
                            const std::optional<std::string>& path,
                            const std::map<std::string, Tensor>& given, const Dims& sizes,
                            codegen::Expansions expansions) {
  OnnxGraph result = naming_source(source_name, [&] {
    const onnx::Model model = onnx::load_model(bytes, path);
    SessionEntry entry{.file_id = id_of_bytes(bytes), .outline = onnx::outline_of(model)};
    entry.model_id = current_model_id(entry, path);
    OnnxGraph read = onnx::ModelReader(model, given, sizes, expansions).read_whole_or_part();
    entry.step = {plain_situation(entry.outline, given), std::move(read.entry.step.op)};
    entry.step.op.is_tuned_whole = true;
    const bool is_sound = read.coverage.refusal.empty() && entry.model_id == current_model_id(entry, path);
    read.entry = is_sound ? std::move(entry) : SessionEntry();
    return read;
  });
  std::string& refusal = result.coverage.refusal;
  if (!refusal.empty())
    refusal = fmt::format("{}: {}", source_name.substr(source_name.rfind('/') + 1), refusal);
  return result;
}

OnnxGraph read_onnx_step(std::string bytes, std::string_view source_name,
                         const std::optional<std::string>& path, const StepRequest& request, bool is_plain) {
  const auto require_unchanged = [&](const std::string& id, const std::string& wanted) {
    if (id != wanted)
      fail(ErrorKind::Unavailable, "these inputs need {} again, and it has changed: open a new session",
           source_name);
  };
  require_unchanged(id_of_bytes(bytes), request.file_id);
  return naming_source(source_name, [&] {
    onnx::Model model = onnx::load_model(std::exchange(bytes, {}), path);
    SessionEntry entry{request.file_id, request.model_id, onnx::outline_of(model)};
    const std::map<std::string, Tensor> given = tensors_in_hand(request);
    if (!is_plain) model = onnx::remaining_model(std::move(model), request);
    const Dims no_dims;
    onnx::ModelReader reader(model, given, no_dims);
    OnnxGraph read = is_plain ? reader.read_whole() : reader.read_stage(request.scope);
    require_unchanged(current_model_id(entry, path), request.model_id);
    entry.step = std::move(read.entry.step);
    entry.step.situation = situation_of(request.scope, std::views::keys(given));
    read.entry = std::move(entry);
    return read;
  });
}

}  // namespace autotune::driver
