// The only file that sees protobuf.
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <onnx_schema.pb.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <set>

#include "codegen/graph/json_fields.h"
#include "codegen/graph/limits.h"
#include "driver/onnx/external_data.h"
#include "driver/onnx/inline_functions.h"
#include "driver/onnx/model.h"
#include "driver/onnx/read_onnx.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace onnx {
namespace {

namespace schema = onnx_schema;

struct ElementType {
  std::string_view name;
  std::optional<DType> dtype;
};

// By ONNX's numbers, which run further than the schema that we are built with may.
constexpr ElementType kElementTypes[] = {{"undefined"},
                                         {"float", DType::F32},
                                         {"uint8", DType::U8},
                                         {"int8", DType::I8},
                                         {"uint16", DType::U16},
                                         {"int16", DType::I16},
                                         {"int32", DType::I32},
                                         {"int64", DType::I64},
                                         {"string"},
                                         {"bool", DType::Bool},
                                         {"float16", DType::F16},
                                         {"double", DType::F64},
                                         {"uint32", DType::U32},
                                         {"uint64", DType::U64},
                                         {"complex64"},
                                         {"complex128"},
                                         {"bfloat16", DType::BF16},
                                         {"float8e4m3fn"},
                                         {"float8e4m3fnuz"},
                                         {"float8e5m2"},
                                         {"float8e5m2fnuz"},
                                         {"uint4"},
                                         {"int4"},
                                         {"float4e2m1"},
                                         {"float8e8m0"},
                                         {"uint2"},
                                         {"int2"}};

// Two bytes of a file can ask for a message of hundreds, so this ends early if they take too much memory.
class BoundedInput final : public google::protobuf::io::ZeroCopyInputStream {
 public:
  BoundedInput(std::string_view bytes, const google::protobuf::Arena& arena)
      : input_(bytes.data(), static_cast<int>(bytes.size()), kBlockBytes), arena_(arena) {}

  // Numbers grow too as they are read: a byte may be an int64.
  bool is_over_limit() const {
    return static_cast<std::int64_t>(arena_.SpaceAllocated()) > kMostStructureBytes + 16 * ByteCount();
  }
  bool Next(const void** data, int* size) override { return !is_over_limit() && input_.Next(data, size); }
  void BackUp(int count) override { input_.BackUp(count); }
  bool Skip(int count) override { return input_.Skip(count); }
  std::int64_t ByteCount() const override { return input_.ByteCount(); }

  static constexpr std::int64_t kMostStructureBytes = 256 << 20;

 private:
  static constexpr int kBlockBytes = 1 << 16;

  google::protobuf::io::ArrayInputStream input_;
  const google::protobuf::Arena& arena_;
};

// Null if the bytes are no such message.
template <typename Message>
Message* parse_message(std::string_view bytes, google::protobuf::Arena& arena) {
  if (bytes.size() > INT_MAX) return nullptr;
  auto* message = google::protobuf::Arena::CreateMessage<Message>(&arena);
  BoundedInput input(bytes, arena);
  const bool is_parsed = message->ParseFromZeroCopyStream(&input);
  if (input.is_over_limit()) {
    bad_input("its nodes, names and attributes take more memory than the limit of {} MiB",
              BoundedInput::kMostStructureBytes >> 20);
  }
  return is_parsed ? message : nullptr;
}

// A narrow type is stored in the low bytes of a wider field.
template <typename Field>
std::vector<std::byte> pack_field(const Field& field, std::size_t width) {
  std::vector<std::byte> bytes(field.size() * width);
  for (int i = 0; i < field.size(); ++i) std::memcpy(bytes.data() + i * width, &field.Get(i), width);
  return bytes;
}

std::vector<std::byte> inline_contents(const schema::TensorProto& proto, DType dtype) {
  if (!proto.raw_data().empty()) {
    const auto* begin = reinterpret_cast<const std::byte*>(proto.raw_data().data());
    return {begin, begin + proto.raw_data().size()};
  }
  if (dtype == DType::F64) return pack_field(proto.double_data(), 8);
  if (dtype == DType::F32) return pack_field(proto.float_data(), 4);
  if (dtype == DType::I64) return pack_field(proto.int64_data(), 8);
  if (dtype == DType::U32 || dtype == DType::U64) return pack_field(proto.uint64_data(), byte_size(dtype));
  return pack_field(proto.int32_data(), byte_size(dtype));
}

Tensor load_tensor(const schema::TensorProto& proto, const std::optional<std::string>& path,
                   int code_bits = 0) {
  Tensor tensor{code_bits > 0 ? DType::U8 : dtype_of_element(proto.data_type()),
                {proto.dims().begin(), proto.dims().end()}};
  if (tensor.shape.size() > codegen::kMaxRank)
    bad_input("its rank is above the limit of {}", codegen::kMaxRank);
  const Shape shape(tensor.shape.begin(), tensor.shape.end());
  std::int64_t size = byte_size(tensor.dtype);
  for (const std::int64_t extent : tensor.shape) {
    if (extent < 0 || __builtin_mul_overflow(size, extent, &size) || size > codegen::kMaxTensorBytes) {
      bad_input("its shape, {}, is negative or past the limit of 2^40 bytes", shape_text(shape));
    }
  }
  if (code_bits > 0) tensor.shape = {size = (size * code_bits + 7) / 8};
  if (proto.data_location() == schema::TensorProto::EXTERNAL) {
    std::map<std::string, std::string> entries;
    for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
    tensor.bytes = read_external_data(entries, path, size);
  } else {
    tensor.bytes = inline_contents(proto, tensor.dtype);
  }
  if (tensor.bytes.size() != size) {
    bad_input("it holds {} bytes, but {}{} needs {}", tensor.bytes.size(), dtype_name(tensor.dtype),
              shape_text(shape), size);
  }
  if (tensor.dtype == DType::Bool) {
    for (std::byte& flag : tensor.bytes) flag = std::byte{flag != std::byte{0}};
  }
  return tensor;
}

struct Files {
  std::optional<std::string> path;
  std::set<std::string> data_locations;
};

// External data is left in its file until a node needs it.
StoredTensor store_tensor(const schema::TensorProto& proto, Files& files) {
  std::optional<PackedCodes> codes = codes_of_element(proto.data_type());
  if (codes) codes->shape.assign(proto.dims().begin(), proto.dims().end());
  const int bits = codes ? codes->bits : 0;
  if (proto.data_location() == schema::TensorProto::EXTERNAL) {
    for (const auto& entry : proto.external_data()) {
      if (entry.key() == "location" && is_within_folder(entry.value()))
        files.data_locations.insert(entry.value());
    }
    return {nullptr,
            [copy = std::make_shared<schema::TensorProto>(proto), bits, path = files.path] {
              return load_tensor(*copy, path, bits);
            },
            codes};
  }
  try {
    return {std::make_shared<const Tensor>(load_tensor(proto, files.path, bits)), nullptr, codes};
  } catch (const Error& error) {
    return {nullptr, [error]() -> Tensor { throw error; }};
  }
}

void load_graph(schema::GraphProto& graph, Files& files, Model& model);

Attribute load_attribute(schema::AttributeProto& proto, Files& files) {
  Attribute attribute{{proto.ints().begin(), proto.ints().end()},
                      {proto.floats().begin(), proto.floats().end()}};
  // A writer for proto3 leaves zeros out, and then only the type tells.
  if (proto.has_i() || proto.type() == schema::AttributeProto::INT) attribute.integers = {proto.i()};
  if (proto.has_f() || proto.type() == schema::AttributeProto::FLOAT) attribute.reals = {proto.f()};
  if (proto.has_s()) attribute.text = proto.s();
  attribute.texts = {proto.strings().begin(), proto.strings().end()};
  attribute.reference = proto.ref_attr_name();
  if (proto.has_t()) attribute.tensor = store_tensor(proto.t(), files);
  if (proto.has_g()) {
    auto graph = std::make_shared<Model>();
    load_graph(*proto.mutable_g(), files, *graph);
    attribute.graph = std::move(graph);
  }
  return attribute;
}

std::string own_domain_as_empty(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

void add_captures(const Model& graph, std::map<std::string, std::string>& captures) {
  std::set<std::string_view> own{""};
  for (const ValueInfo& input : graph.inputs) own.insert(input.name);
  for (const Node& node : graph.nodes) own.insert(node.outputs.begin(), node.outputs.end());
  const auto read = [&](const std::string& name) {
    if (!own.contains(name) && !graph.initializers.contains(name)) captures[name] = name;
  };
  for (const ValueInfo& output : graph.outputs) read(output.name);
  for (const Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, read);
    for (const auto& [inside, outside] : node.captures) read(outside);
  }
}

Node load_node(schema::NodeProto& proto, Files& files) {
  Node node{proto.name(),
            own_domain_as_empty(proto.domain()),
            proto.op_type(),
            {proto.input().begin(), proto.input().end()},
            {proto.output().begin(), proto.output().end()}};
  for (auto& attribute : *proto.mutable_attribute()) {
    const Attribute& loaded = node.attributes[attribute.name()] = load_attribute(attribute, files);
    if (loaded.graph) add_captures(*loaded.graph, node.captures);
  }
  node.overload = proto.overload();
  return node;
}

// A function's ops mean what the model's do, so a model that has only calls takes its opset from them.
Functions load_functions(schema::ModelProto& proto, Files& files, Model& model) {
  Functions functions;
  for (auto& given : *proto.mutable_functions()) {
    Function& function = functions[{own_domain_as_empty(given.domain()), given.name(), given.overload()}];
    function = {{given.input().begin(), given.input().end()}, {given.output().begin(), given.output().end()}};
    for (auto& attribute : *given.mutable_attribute_proto())
      function.defaults[attribute.name()] = load_attribute(attribute, files);
    for (auto& node : *given.mutable_node()) function.nodes.push_back(load_node(node, files));
    for (const auto& import : given.opset_import()) {
      if (model.opset == 0 && own_domain_as_empty(import.domain()).empty()) model.opset = import.version();
    }
  }
  return functions;
}

ValueInfo load_value_info(const schema::ValueInfoProto& proto) {
  const auto& type = proto.type().tensor_type();
  const bool is_tensor =
      proto.type().has_tensor_type() || proto.type().value_case() == schema::TypeProto::VALUE_NOT_SET;
  ValueInfo info{proto.name(), is_tensor, type.elem_type()};
  if (!type.has_shape()) return info;
  info.shape.emplace();
  for (const auto& dim : type.shape().dim()) {
    const bool is_number = dim.has_dim_value() && dim.dim_value() >= 0;
    info.shape->push_back({is_number ? std::optional(dim.dim_value()) : std::nullopt, dim.dim_param()});
  }
  return info;
}

void load_graph(schema::GraphProto& graph, Files& files, Model& model) {
  if (graph.node_size() > codegen::kMaxNodes)
    bad_input("there are more nodes than the limit of {}", codegen::kMaxNodes);
  for (const auto& input : graph.input()) model.inputs.push_back(load_value_info(input));
  for (const auto& output : graph.output()) model.outputs.push_back(load_value_info(output));
  for (const auto& value : graph.value_info()) model.declared[value.name()] = load_value_info(value);
  for (const ValueInfo& output : model.outputs) model.declared[output.name] = output;
  for (auto& initializer : *graph.mutable_initializer()) {
    model.initializers[initializer.name()] = store_tensor(initializer, files);
    std::string().swap(*initializer.mutable_raw_data());  // weights are large: hold each once
  }
  for (const auto& sparse : graph.sparse_initializer()) {
    model.initializers[sparse.values().name()] = {
        nullptr, []() -> Tensor { bad_input("sparse tensors are not supported"); }};
  }
  for (auto& node : *graph.mutable_node()) model.nodes.push_back(load_node(node, files));
}

}  // namespace

const std::shared_ptr<const Tensor>& StoredTensor::get() const {
  if (!tensor) tensor = std::make_shared<const Tensor>(load());
  return tensor;
}

DType dtype_of_element(std::int64_t element_type) {
  if (element_type < 0 || element_type >= std::ssize(kElementTypes)) {
    bad_input("the element type number {} is not supported", element_type);
  }
  const auto& [name, dtype] = kElementTypes[element_type];
  if (!dtype) bad_input("the element type {} is not supported", name);
  return *dtype;
}

std::optional<DType> find_dtype_of_element(std::int64_t element_type) {
  return kElementTypes[element_type > 0 && element_type < std::ssize(kElementTypes) ? element_type : 0].dtype;
}

int element_type_of(DType dtype) {
  return static_cast<int>(std::ranges::find(kElementTypes, dtype, &ElementType::dtype) - kElementTypes);
}

std::optional<PackedCodes> codes_of_element(std::int64_t element_type) {
  for (const std::string_view name : {"uint4", "int4", "uint2", "int2"}) {
    if (element_type == element_type_named(name)) return PackedCodes{name.back() - '0', name.front() == 'i'};
  }
  return std::nullopt;
}

int element_type_named(std::string_view name) {
  const auto* found = std::ranges::find(kElementTypes, ascii_lower(name), &ElementType::name);
  return found == std::end(kElementTypes) ? 0 : static_cast<int>(found - kElementTypes);
}

std::string_view element_type_name(std::int64_t element_type) {
  return kElementTypes[element_type > 0 && element_type < std::ssize(kElementTypes) ? element_type : 0].name;
}

Model load_model(std::string_view bytes, const std::optional<std::string>& path) {
  google::protobuf::Arena arena;
  auto* parsed = parse_message<schema::ModelProto>(bytes, arena);
  if (parsed == nullptr) bad_input("this starts like an ONNX model, but it is damaged or cut short");
  schema::ModelProto& proto = *parsed;
  if (!proto.has_graph()) bad_input("this is protobuf, but not an ONNX model: it has no graph");
  schema::GraphProto& graph = *proto.mutable_graph();

  Model model{.name = graph.name(), .opset = proto.ir_version() < 3 ? 1 : 0};
  for (const auto& import : proto.opset_import()) {
    if (own_domain_as_empty(import.domain()).empty()) model.opset = import.version();
  }
  for (const auto& entry : proto.metadata_props()) model.metadata[entry.key()] = entry.value();
  Files files{path};
  load_graph(graph, files, model);
  inline_functions(model, load_functions(proto, files, model));
  model.data_locations = std::move(files.data_locations);
  return model;
}

}  // namespace onnx

// Writers put fields in the order of their numbers: the IR's version or, failing that, the producer.
bool looks_like_onnx(std::string_view bytes) {
  return bytes.starts_with('\x08') || bytes.starts_with('\x12');
}

std::optional<std::pair<std::string, Tensor>> read_tensor_proto(std::string_view bytes,
                                                                std::string_view origin) {
  google::protobuf::Arena arena;
  const auto* proto = onnx::parse_message<onnx_schema::TensorProto>(bytes, arena);
  if (proto == nullptr || proto->data_type() == 0) return std::nullopt;
  return std::pair(
      proto->name(),
      codegen::with_context([&] { return origin; }, [&] { return onnx::load_tensor(*proto, std::nullopt); }));
}

}  // namespace autotune::driver
