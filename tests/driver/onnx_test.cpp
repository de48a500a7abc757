// ONNX's own test models, through the reader and the reference interpreter.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "codegen/graph/elements.h"
#include "codegen/reference/interpreter.h"
#include "driver/onnx/model.h"
#include "driver/onnx/read_onnx.h"
#include "runtime/base/error.h"
#include "runtime/system/files.h"

namespace autotune::driver {
namespace {

const std::string kOnnxData = "/usr/share/libonnx-testdata/data/";

Tensor read_pb(const std::string& path) {
  return read_tensor_proto(try_read_file(path).value(), path).value().second;
}

// Floats get the tolerances of ONNX's own runner. An integer may fall on either side of a tie in rounding.
bool matches_onnx_answer(const codegen::Expected& ours, const Tensor& expected) {
  const Tensor& actual = ours.value;
  if (actual.dtype != expected.dtype || actual.shape != expected.shape) return false;
  for (std::int64_t i = 0; i < expected.count(); ++i) {
    if (!is_float(expected.dtype)) {
      const std::int64_t low = codegen::integer_at(ours.low, i), high = codegen::integer_at(ours.high, i);
      const std::int64_t answer = codegen::integer_at(expected, i);
      if (answer < low || answer > high || high - low > 1) return false;
      continue;
    }
    const double a = codegen::real_at(actual, i), e = codegen::real_at(expected, i);
    const bool close = std::isfinite(e) && std::abs(a - e) <= 1e-7 + 1e-3 * std::abs(e);
    if (!(close || a == e || (std::isnan(a) && std::isnan(e)))) return false;
  }
  return true;
}

// Throws BadInput if the model is refused.
bool onnx_case_is_right(const std::string& folder) {
  const std::string bytes = try_read_file(folder + "/model.onnx").value();
  const onnx::Model model = onnx::load_model(bytes, std::nullopt);
  std::map<std::string, Tensor> given;
  for (const onnx::ValueInfo& input : model.inputs) {
    if (!input.is_tensor) bad_input("not a tensor");
    if (model.initializers.contains(input.name)) continue;
    Tensor tensor = read_pb(fmt::format("{}/test_data_set_0/input_{}.pb", folder, given.size()));
    given[input.name] = std::move(tensor);
  }
  const codegen::Graph graph = read_onnx(bytes, "model", std::nullopt, given);

  std::vector<Tensor> inputs;
  SymbolValues sizes;
  for (const TensorSpec& spec : graph.signature.inputs) {
    const auto& embedded = graph.input_data[inputs.size()].value;
    inputs.push_back(embedded ? *embedded : given.at(spec.name));
    for (std::size_t i = 0; i < spec.shape.size(); ++i) {
      if (!spec.shape[i].constant()) sizes[spec.shape[i].str()] = inputs.back().shape[i];
    }
  }
  const auto outputs = codegen::interpret(graph, sizes, inputs, {.keep_values = true});
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor expected = read_pb(fmt::format("{}/test_data_set_0/output_{}.pb", folder, i));
    if (!matches_onnx_answer(outputs[i], expected)) return false;
  }
  return true;
}

int count_right_onnx_cases(const std::string& suite) {
  int right = 0;
  for (const std::string& name : list_folder(kOnnxData + suite)) {
    if (name.find("BFLOAT16") != std::string::npos) continue;  // their data is stored as uint16
    if (name.starts_with("test_bernoulli")) continue;          // another generator drew their answers
    CAPTURE(name);
    try {
      const bool is_right = onnx_case_is_right(kOnnxData + suite + "/" + name);
      CHECK(is_right);
      right += is_right;
    } catch (const Error& error) {
      CAPTURE(error.what());
      CHECK(error.kind() == ErrorKind::BadInput);
    }
  }
  return right;
}

}  // namespace

TEST_CASE("ONNX's test models are right or refused") {
  CHECK(count_right_onnx_cases("node") >= 680);
  CHECK(count_right_onnx_cases("pytorch-converted") >= 39);
  CHECK(count_right_onnx_cases("pytorch-operator") >= 32);
}

}  // namespace autotune::driver
