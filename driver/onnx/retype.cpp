#include "driver/onnx/retype.h"

#include "codegen/reference/element_types.h"

namespace autotune::driver::onnx {
namespace {

Tensor converted_floats(const Tensor& source, DType dtype) {
  using namespace codegen::reference;
  Tensor result{dtype, source.shape, std::vector<std::byte>(source.count() * byte_size(dtype))};
  with_element_type(source.dtype, [&]<typename From>(From) {
    with_element_type(dtype, [&]<typename To>(To) {
      if constexpr (!std::is_integral_v<From> && !std::is_integral_v<To>) {
        for (std::int64_t i = 0; i < source.count(); ++i) {
          const auto value = static_cast<double>(read_element<From>(source.bytes.data(), i));
          write_element(result.bytes.data(), i, static_cast<To>(value));
        }
      }
    });
  });
  return result;
}

}  // namespace

void retype_model(Model& model, const std::set<std::string>& inputs, const std::set<DType>& floats,
                  DType dtype) {
  std::set<std::int64_t> replaced;
  for (const DType type : floats) replaced.insert(element_type_of(type));
  for (ValueInfo& input : model.inputs) {
    if (inputs.contains(input.name)) input.element_type = element_type_of(dtype);
  }
  for (ValueInfo& output : model.outputs) output.element_type = 0;

  const auto convert = [&](StoredTensor& stored) {
    stored.load = [original = stored, replaced, dtype] {
      const Tensor& tensor = *original.get();
      return replaced.contains(element_type_of(tensor.dtype)) ? converted_floats(tensor, dtype) : tensor;
    };
    stored.tensor = nullptr;
  };
  for (auto& [name, initializer] : model.initializers) convert(initializer);
  for (Node& node : model.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      if (attribute.tensor) convert(*attribute.tensor);
      const bool is_cast_target = node.op_type == "Cast" && name == "to" && attribute.integers.size() == 1;
      if (is_cast_target && replaced.contains(attribute.integers[0]))
        attribute.integers[0] = element_type_of(dtype);
    }
  }
}

}  // namespace autotune::driver::onnx
