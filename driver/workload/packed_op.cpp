// The file is a line of its own, then .safetensors with the tensors "source", "0", "1" and so on, and
// "naming".
#include "driver/workload/packed_op.h"

#include "codegen/graph/json_fields.h"
#include "driver/tensor_files/tensor_files.h"
#include "driver/workload/read_op.h"

namespace autotune::driver {
namespace {

constexpr std::string_view kPackedOpMagic = "autotune packed op ";
constexpr std::string_view kPackedOpFormat = "1\n";

Tensor tensor_of(std::string_view text) { return Tensor::of_text(DType::U8, {std::ssize(text)}, text); }

}  // namespace

std::string pack_op(const Workload& op) {
  std::vector<NamedTensor> tensors = {{"source", tensor_of(op.stored_source())}};
  for (const auto& value : op.info().values) tensors.push_back({std::to_string(tensors.size() - 1), *value});
  tensors.push_back({"naming", tensor_of(write_naming(op.naming()))});
  std::string bytes = fmt::format("{}{}{}", kPackedOpMagic, kPackedOpFormat, safetensors_header(tensors));
  for (const NamedTensor& named : tensors) bytes += named.tensor.as_text();
  return bytes;
}

bool is_packed_op(std::string_view bytes) { return bytes.starts_with(kPackedOpMagic); }

std::unique_ptr<Workload> unpack_op(std::string_view bytes, const std::string& label) {
  bytes.remove_prefix(kPackedOpMagic.size());
  if (!bytes.starts_with(kPackedOpFormat))
    bad_input("{}: this packed op is of a later format, or was changed as if it were text", label);
  std::map<std::string, Tensor> tensors;
  for (auto& [name, tensor] : parse_safetensors(bytes.substr(kPackedOpFormat.size()), label))
    tensors[name] = std::move(tensor);
  if (!tensors.contains("source")) bad_input("{}: this packed op has no source", label);
  std::vector<std::shared_ptr<const Tensor>> values;
  while (auto entry = tensors.extract(std::to_string(values.size())))
    values.push_back(std::make_shared<const Tensor>(std::move(entry.mapped())));
  return codegen::with_context([&] { return label; },
                               [&] {
                                 std::unique_ptr<Workload> op =
                                     restore_op(tensors.at("source").as_text(), values);
                                 if (tensors.contains("naming"))
                                   op->set_naming(read_naming(tensors.at("naming").as_text()));
                                 return op;
                               });
}

}  // namespace autotune::driver
