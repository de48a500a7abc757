#include "driver/workload/read_op.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <nlohmann/json.hpp>

#include "codegen/graph/read_json.h"
#include "codegen/graph/serialize.h"
#include "driver/onnx/read_onnx.h"
#include "driver/spec/load_spec.h"
#include "driver/workload/packed_op.h"
#include "driver/workload/workload.h"
#include "driver/workload/wrong_files.h"
#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/system/files.h"
#include "runtime/text/json.h"

namespace autotune::driver {
namespace {

constexpr std::int64_t kMaxOpFileBytes = std::int64_t{2} << 30;  // protobuf's own limit
constexpr std::int64_t kMaxOpStreamBytes = 256 << 20;

std::string read_op_stream(std::FILE* file, const std::string& label) {
  struct stat status{};
  const bool regular = fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode);
  const std::int64_t limit = regular ? kMaxOpFileBytes : kMaxOpStreamBytes;
  std::string bytes;
  if (regular && status.st_size <= limit) bytes.reserve(status.st_size);
  char chunk[1 << 16];
  while (const std::size_t count = std::fread(chunk, 1, sizeof chunk, file)) {
    bytes.append(chunk, count);
    if (std::max<std::int64_t>(status.st_size, bytes.size()) > limit) {
      bad_input("{}: an op from a {} may have at most {} MiB", label, regular ? "file" : "stream",
                limit >> 20);
    }
  }
  if (std::ferror(file) != 0) {
    fail(errno == EINTR ? ErrorKind::Interrupted : ErrorKind::BadInput, "{}: {}", label,
         std::strerror(errno));
  }
  return bytes;
}

std::string file_stem(const std::string& path) {
  const std::string name = path.substr(path.rfind('/') + 1);
  return name.substr(0, name.rfind('.'));
}

nlohmann::ordered_json parse_op_text(std::string_view bytes, const std::string& label) {
  try {
    return parse_json_text(bytes, label);
  } catch (const Error&) {
    refuse_other_kinds(bytes, label);
    throw;
  }
}

bool is_stored_op(const nlohmann::ordered_json& document) {
  return document.is_object() && document.contains("format") && document["format"].is_string() &&
         document["format"].get_ref<const std::string&>().starts_with("autotune.");
}

std::unique_ptr<Workload> parse_users_file(std::string_view bytes, const std::string& path,
                                           const std::string& label, const GivenInputs& given,
                                           const Dims& dims, const Settings& settings,
                                           codegen::Expansions expansions) {
  if (looks_like_onnx(bytes)) {
    const auto file = path == "-" ? std::nullopt : std::optional(path);
    OnnxGraph model = read_onnx_in_part(bytes, label, file, given, dims, expansions);
    if (model.graph.name.empty() && path != "-") model.graph.name = file_stem(path);
    return make_onnx_workload(std::move(model));
  }
  const nlohmann::ordered_json document = parse_op_text(bytes, label);
  if (is_stored_op(document)) return restore_op(bytes);
  if (describes_kernel(document)) return std::make_unique<Workload>(load_spec(document, path, settings));
  codegen::Graph graph = codegen::read_graph_document(document, label, expansions);
  if (graph.name.empty() && path != "-") graph.name = file_stem(path);
  return std::make_unique<Workload>(make_graph_op(std::move(graph)));
}

}  // namespace

std::unique_ptr<Workload> parse_op(std::string_view bytes, const std::string& path, const GivenInputs& given,
                                   const Dims& dims, const Settings& settings,
                                   codegen::Expansions expansions) {
  const std::string label = path == "-" ? "standard input" : path;
  if (is_packed_op(bytes)) return unpack_op(bytes, label);
  // Exporters give every model the same name, so only its file's tells it apart.
  Naming naming = naming_of_file(path, looks_like_onnx(bytes));
  std::unique_ptr<Workload> op = parse_users_file(bytes, path, label, given, dims, settings, expansions);
  op->set_naming(std::move(naming));
  return op;
}

std::string read_op_bytes(const std::string& path) {
  if (path == "-") return read_op_stream(stdin, "standard input");
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file && errno == ENOENT) refuse_missing_op(path);
  if (!file) bad_input("{}: {}", path, std::strerror(errno));
  return read_op_stream(file.get(), path);
}

std::unique_ptr<Workload> read_op(const std::string& path, const GivenInputs& given, const Dims& dims,
                                  const Settings& settings) {
  return parse_op(read_op_bytes(path), path, given, dims, settings);
}

std::unique_ptr<Workload> restore_op(std::string_view stored_source,
                                     const std::vector<std::shared_ptr<const Tensor>>& values) {
  if (auto model = restore_model(stored_source, values)) return model;
  if (std::unique_ptr<Op> spec = restore_spec(stored_source))
    return std::make_unique<Workload>(std::move(spec));
  return std::make_unique<Workload>(make_graph_op(codegen::deserialize_graph(stored_source, values)));
}

std::unique_ptr<Workload> restore_op(const Store& store, const StoredOp& op) {
  std::vector<std::shared_ptr<const Tensor>> values;
  for (const std::string& checksum : op.values) {
    const std::string path = store.value_path(op.id, checksum);
    const std::optional<std::string> bytes = try_read_file(path);
    if (!bytes || hash_text(*bytes) != checksum)
      fail(ErrorKind::WorkFailed, "{} is missing or damaged", path);
    const TensorSpec& spec = op.spec_of_value(values.size());
    values.push_back(
        std::make_shared<const Tensor>(Tensor::of_text(spec.dtype, evaluate(spec.shape, {}), *bytes)));
  }
  return restore_op(op.source, values);
}

}  // namespace autotune::driver
