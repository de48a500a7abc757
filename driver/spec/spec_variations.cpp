#include "driver/spec/spec_variations.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <regex>

#include "driver/spec/spec.h"

namespace autotune::driver {

void retype_spec(nlohmann::ordered_json& spec, DType dtype) {
  const KernelSpec read = read_kernel_spec(spec);
  if (!is_float(dtype)) bad_input("for a spec, --dtype takes a float type");
  const char* half = read.device == "cpu" ? "_Float16" : read.is_cuda() ? "__half" : "half";
  const char* brain = read.is_cuda() ? "__nv_bfloat16" : "__bf16";
  const std::string type = dtype == DType::F64   ? "double"
                           : dtype == DType::F32 ? "float"
                           : dtype == DType::F16 ? half
                                                 : brain;
  static const std::regex kFloatType(
      R"(([<,=] *)(float|double|_Float16|__bf16|half|__half|__nv_bfloat16)\b)");
  bool has_any = false;
  const auto retype = [&](nlohmann::ordered_json& text) {
    if (!text.is_string()) return;
    has_any |= std::regex_search(text.get<std::string>(), kFloatType);
    text = std::regex_replace(text.get<std::string>(), kFloatType, "$1" + type);
  };
  spec["kernel"]["options"] = read.options;
  for (auto& option : spec["kernel"]["options"]) retype(option);
  const nlohmann::ordered_json places = spec.flatten();
  for (const auto& [place, value] : places.items()) {
    const nlohmann::ordered_json::json_pointer pointer(place);
    if (place.ends_with("/entry") || place == "/reference/verifier" ||
        pointer.parent_pointer().to_string() == "/then")
      retype(spec[pointer]);
    const std::optional<DType> given =
        value.is_string() ? parse_dtype(value.get<std::string>()) : std::nullopt;
    if (place.ends_with("/dtype") && given && is_float(*given)) spec[pointer] = dtype_name(dtype);
  }
  if (!has_any)
    bad_input(
        "--dtype needs the spec to name its float type, as in \"entry\": \"scale<float>\" or the option "
        "-DREAL=float");
}

void restride_spec(
    nlohmann::ordered_json& spec,
    const std::function<std::vector<std::string>(const std::vector<std::string>&)>& strides_of) {
  const KernelSpec read = read_kernel_spec(spec);
  std::map<std::string, std::string> numbers;
  for (const ArgumentSpec& tensor : read.arguments) {
    std::vector<std::string> shape;
    shape.reserve(tensor.shape.size());
    for (const Expression& size : tensor.shape) shape.push_back(size.text());
    const std::vector<std::string> wanted = strides_of(shape);
    std::map<std::string, std::string> own;
    bool can_change = !read.is_positional;
    for (std::size_t dim = 0; dim < tensor.strides.size(); ++dim) {
      const std::string& stride = tensor.strides[dim].text();
      const bool is_size = std::ranges::count(shape, stride) > 0;
      if (!is_size && spec["args"].contains(stride)) own[stride] = wanted[dim];
      can_change &= own.contains(stride) || stride == wanted[dim];
    }
    if (can_change) numbers.merge(own);
  }
  if (numbers.empty())
    bad_input("this --layout needs a tensor whose \"strides\" name numbers in 'args', as in [\"lda\", 1]");
  for (const auto& [name, value] : numbers) spec["args"][name] = value;
}

}  // namespace autotune::driver
