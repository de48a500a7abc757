#include "driver/spec/t1.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "codegen/graph/json_fields.h"
#include "driver/spec/spec.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

using codegen::JsonFields;
using Json = nlohmann::ordered_json;

constexpr const char* kAxes[] = {"X", "Y", "Z"};
// KTT's threshold where none is given, and the difference that its relative comparison overlooks.
constexpr double kKttThreshold = 1e-4;

// There are no unsigned dtypes past 8 bits: the signed ones hold the same bits.
constexpr std::pair<std::string_view, DType> kT1Types[] = {
    {"bool", DType::Bool},  {"int8", DType::I8},     {"uint8", DType::U8},   {"int16", DType::I16},
    {"uint16", DType::I16}, {"int32", DType::I32},   {"uint32", DType::I32}, {"int64", DType::I64},
    {"uint64", DType::I64}, {"int", DType::I32},     {"uint", DType::I32},   {"half", DType::F16},
    {"float", DType::F32},  {"float32", DType::F32}, {"double", DType::F64}, {"float64", DType::F64}};

std::string word_at(const JsonFields& fields, std::string_view key) {
  return fields.has(key) ? ascii_lower(fields.text(key)) : "";
}

std::string expression_text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

template <typename Read>
void for_each_item(const JsonFields& parent, std::string_view key, Read read) {
  for (std::size_t i = 0; parent.has(key) && i < parent.list(key).size(); ++i) {
    codegen::with_context([&] { return fmt::format("{}[{}]", key, i); },
                          [&] { read(JsonFields(parent.list(key)[i])); });
  }
}

class T1Reader {
 public:
  explicit T1Reader(const Json& document) : top_(document), kernel_(top_.at("KernelSpecification")) {}

  Json read() {
    if (top_.has("General") && JsonFields(top_.at("General")).has("BenchmarkName"))
      spec_["name"] = JsonFields(top_.at("General")).text("BenchmarkName");
    if (!spec_.contains("name")) spec_["name"] = kernel_.text("KernelName");
    read_kernel();
    read_constants();
    const JsonFields space(top_.at("ConfigurationSpace"));
    for_each_item(space, "TuningParameters", [&](const JsonFields& fields) { read_knob(fields); });
    for_each_item(space, "Conditions", [&](const JsonFields& fields) {
      spec_["constraints"].push_back(fields.text("Expression"));
    });
    spec_["args"] = Json::array();
    if (kernel_.has("SharedMemory")) shared_bytes_ = expression_text(kernel_.at("SharedMemory"));
    for_each_item(kernel_, "Arguments", [&](const JsonFields& fields) { read_argument(fields); });
    if (language_ == "cuda" || language_ == "opencl") read_launch();
    for_each_item(kernel_, "ReferenceArguments", [&](const JsonFields& fields) { read_reference(fields); });
    if (top_.has("Budget") && top_.at("Budget").is_object()) {
      read_budget(JsonFields(top_.at("Budget")));
    } else {
      for_each_item(top_, "Budget", [&](const JsonFields& fields) { read_budget(fields); });
    }
    spec_["strict"] = false;
    return std::move(spec_);
  }

 private:
  void read_kernel() {
    language_ = word_at(kernel_, "Language");
    if (language_ == "nvcuda" || language_ == "cupy") language_ = "cuda";
    if (std::ranges::count(std::array{"c", "c++", "cpp", "cuda", "opencl"}, language_) == 0)
      bad_input("the kernel's Language is {}, and only CUDA, OpenCL, C and C++ can be tuned",
                quote_name(kernel_.text("Language")));
    // Kernels that were written for Kernel Tuner define their own knobs unless they see this macro.
    Json options = {"-Dkernel_tuner=1"};
    if (kernel_.has("CompilerOptions")) {
      for (const Json& option : kernel_.list("CompilerOptions")) {
        if (option != Json("")) options.push_back(option);
      }
    }
    spec_["kernel"] = {{"source", kernel_.text("KernelFile")},
                       {"entry", kernel_.text("KernelName")},
                       {"language", language_},
                       {"options", options}};
  }

  void read_constants() {
    const Json benchmark = top_.has("BenchmarkConfig") ? top_.at("BenchmarkConfig") : Json::object();
    for (const auto& [name, value] : benchmark.items()) {
      if (value.is_number() && benchmark.is_object()) add_constant(name, value);
    }
    if (!kernel_.has("ProblemSize")) return;
    problem_size_ = kernel_.at("ProblemSize");
    if (!problem_size_.is_array()) problem_size_ = Json::array({problem_size_});
    Json known = problem_size_;
    for (Json& size : known) {
      if (size.is_string() && Expression(size.get<std::string>()).names().empty())
        size = python::as_whole(Expression(size.get<std::string>()).evaluate(python::Scope()));
    }
    add_constant("ProblemSize", known);
  }

  void add_constant(const std::string& name, const Json& value) {
    spec_["constants"][name] = value;
    constants_[name] = lists_[name] = largest_[name] = json_to_python(value);
  }

  void read_knob(const JsonFields& fields) {
    const std::string& name = fields.text("Name");
    if (spec_["knobs"].contains(name)) bad_input("two parameters are named {}", quote_name(name));
    std::vector<tuner::Value> values = read_knob_values(fields.at("Values"), constants_);
    std::set<tuner::Value> seen;
    const bool is_integer = word_at(fields, "Type") == "int" || word_at(fields, "Type") == "uint";
    Json listed = Json::array();
    for (tuner::Value& value : values) {
      if (is_integer && std::holds_alternative<double>(value)) value = python::as_whole(to_python(value));
      if (seen.insert(value).second) listed.push_back(Json(tuner::value_to_json(value)));
    }
    if (listed.empty()) bad_input("{} has no values", quote_name(name));
    lists_[name] = json_to_python(listed);
    largest_[name] = json_to_python(*std::max_element(listed.begin(), listed.end()));
    point_count_ *= static_cast<double>(listed.size());
    // Real files have defaults that are lists of one, or that are not among the values.
    Json preferred = fields.has("Default") ? fields.at("Default") : Json();
    if (preferred.is_array() && preferred.size() == 1) preferred = Json(preferred[0]);
    const auto found = std::find_if(listed.begin(), listed.end(), [&](const Json& value) {
      return value == preferred || expression_text(value) == expression_text(preferred);
    });
    if (found != listed.end()) std::rotate(listed.begin(), found, found + 1);
    spec_["knobs"][name] = std::move(listed);
  }

  // One size must serve every config. Kernel Tuner's files write max(knob), where a knob is its list of
  // values.
  std::int64_t size_of(const Json& size) const {
    const Expression expression(expression_text(size));
    try {
      return python::as_whole(expression.evaluate(lists_));
    } catch (const Error&) {
      return python::as_whole(expression.evaluate(largest_));
    }
  }

  static void read_fill(const JsonFields& fields, Json& tensor) {
    const std::string kind = word_at(fields, "FillType");
    if (kind == "constant" || (kind.empty() && fields.has("FillValue"))) {
      tensor["fill"] = fields.has("FillValue") ? fields.at("FillValue") : Json(0);
    } else if (kind == "generator") {
      tensor["fill"] = fields.at("DataSource");
    } else if (kind == "binaryraw") {
      tensor["file"] = fields.text("DataSource");
    } else if (kind == "random" || kind.empty()) {
      const double end = fields.real("FillValue", 0);
      if (end != 0) tensor["range"] = {std::min(end, 0.0), std::max(end, 0.0)};
      if (fields.has("RandomSeed")) tensor["seed"] = fields.integer("RandomSeed");
    } else {
      bad_input("the FillType {} is not read: use Constant, Random, Generator or BinaryRaw",
                quote_name(fields.text("FillType")));
    }
  }

  // The dtype, and how many of it make one element: 4 for a float4.
  static std::pair<DType, std::int64_t> type_of(const JsonFields& fields) {
    const std::string type = ascii_lower(fields.text("Type"));
    if (type == "custom")
      return {DType::U8, std::clamp<std::int64_t>(fields.integer("TypeSize"), 0, 1 << 20)};
    for (const auto& [name, dtype] : kT1Types) {
      for (const int lanes : {1, 2, 4, 8, 16}) {
        if (lanes == 1 ? type == name : is_float(dtype) && type == fmt::format("{}{}", name, lanes))
          return {dtype, lanes};
      }
    }
    bad_input("unknown Type {}", quote_name(fields.text("Type")));
  }

  void read_argument(const JsonFields& fields) {
    const std::string memory = ascii_lower(fields.text("MemoryType"));
    Json argument = Json::object();
    if (fields.has("Name")) argument["name"] = fields.text("Name");
    if (memory == "scalar") {
      argument["value"] = fields.at(word_at(fields, "FillType") == "generator" ? "DataSource" : "FillValue");
      return spec_["args"].push_back(std::move(argument));
    }
    const auto [dtype, lanes] = type_of(fields);
    if (memory == "local" && language_ == "opencl") {
      argument.update({{"shape", Json::array({fields.at("Size"), lanes})}, {"dtype", dtype_name(dtype)}});
      return spec_["args"].push_back(std::move(argument));
    }
    if (memory == "local") {
      shared_bytes_ +=
          fmt::format(" + ({}) * {}", expression_text(fields.at("Size")), lanes * byte_size(dtype));
      return;
    }
    if (memory != "vector" && memory != "symbol")
      bad_input("unknown MemoryType {}: use Scalar, Vector, Local or Symbol",
                quote_name(fields.text("MemoryType")));
    argument["shape"] = {memory == "symbol" && !fields.has("Size") ? 1 : size_of(fields.at("Size"))};
    if (lanes != 1) argument["shape"].push_back(lanes);
    argument["dtype"] = dtype_name(dtype);
    const std::string access = word_at(fields, "AccessType");
    if (access == "writeonly") {
      argument["write_only"] = argument["partial"] = true;
    } else if (access.empty() || access == "readonly" || access == "readwrite") {
      if (access == "readonly") argument["read_only"] = true;
      read_fill(fields, argument);
    } else {
      bad_input("unknown AccessType {}: use ReadOnly, WriteOnly or ReadWrite",
                quote_name(fields.text("AccessType")));
    }
    if (language_ != "opencl" && (memory == "symbol" || word_at(fields, "MemType") == "constant"))
      argument["variable"] = fields.text("Name");
    if (memory == "symbol") argument["only_variable"] = true;
    spec_["args"].push_back(std::move(argument));
  }

  std::string extent(std::string_view key, const char* axis) const {
    const JsonFields sizes(kernel_.at(key));
    return sizes.has(axis) || axis == kAxes[0] ? expression_text(sizes.at(axis)) : "1";
  }

  // Where there is a ProblemSize, Kernel Tuner ignores GlobalSize, and its files have nonsense there.
  std::string blocks_along(std::size_t index) const {
    const char* axis = kAxes[index];
    const auto divided = [](const std::string& size, const std::string& divisor) {
      return fmt::format("-(-({}) // ({}))", size, divisor);
    };
    std::string divisor = extent("LocalSize", axis);
    if (problem_size_.empty()) {
      const std::string size = extent("GlobalSize", axis);
      return word_at(kernel_, "GlobalSizeType") == "opencl" ? divided(size, divisor) : size;
    }
    if (index >= problem_size_.size()) return "1";
    if (const std::string key = std::string("GridDiv") + axis; kernel_.has(key) && !kernel_.at(key).empty()) {
      divisor = "1";
      for (const Json& factor : kernel_.at(key)) divisor += " * (" + expression_text(factor) + ")";
    }
    return divided(expression_text(problem_size_[index]), divisor);
  }

  void read_launch() {
    for (std::size_t index = 0; index < std::size(kAxes); ++index) {
      spec_["grid"].push_back(blocks_along(index));
      spec_["block"].push_back(extent("LocalSize", kAxes[index]));
    }
    spec_["shared_bytes"] = shared_bytes_;
  }

  void read_reference(const JsonFields& fields) {
    Json& output = spec_["reference"]["outputs"][fields.text("TargetName")] = Json::object();
    if (word_at(fields, "FillType") == "random") bad_input("a reference cannot be Random");
    read_fill(fields, output);
    const std::string method = word_at(fields, "ValidationMethod");
    const double threshold = fields.real("ValidationThreshold", kKttThreshold);
    // Integers must be equal, as they are within any threshold below 1.
    const bool is_exact = holds_integers(fields.text("TargetName"));
    if (method.empty() || method == "sidebysidecomparison") {
      if (fields.has("ValidationThreshold") && !(is_exact && threshold >= 1))
        output.update({{"atol", threshold}, {"rtol", 0.0}});
    } else if (method == "sidebysiderelativecomparison") {
      if (!is_exact) output.update({{"atol", 0.0}, {"rtol", threshold}, {"negligible", kKttThreshold}});
    } else if (method == "absolutedifference") {
      if (!is_exact) output["total_atol"] = threshold;
    } else {
      bad_input(
          "unknown ValidationMethod {}: use AbsoluteDifference, SideBySideComparison or "
          "SideBySideRelativeComparison",
          quote_name(fields.text("ValidationMethod")));
    }
  }

  bool holds_integers(const std::string& name) const {
    return std::ranges::any_of(spec_.at("args"), [&](const Json& argument) {
      return argument.value("name", "") == name && !is_float(*parse_dtype(argument.value("dtype", "f32")));
    });
  }

  void read_budget(const JsonFields& fields) {
    const std::string kind = word_at(fields, "Type");
    const double value = fields.real("BudgetValue");
    if (!(value >= 0)) bad_input("BudgetValue must be 0 or more");
    if (kind == "tuningduration") {
      spec_["budget"] = value;
    } else if (kind == "configurationcount" || kind == "configurationfraction") {
      const double trials = kind == "configurationcount" ? value : value * std::min(point_count_, 1e18);
      spec_["trials"] = static_cast<int>(trials < 1e9 ? std::max(std::ceil(trials), 1.0) : 1e9);
    } else {
      bad_input("unknown Type {}", quote_name(kind));
    }
  }

  const JsonFields top_;
  const JsonFields kernel_;
  std::string language_;
  Json spec_ = Json::object();
  Json problem_size_ = Json::array();
  std::string shared_bytes_ = "0";
  python::Scope constants_, lists_, largest_;  // the last two also have the knobs
  double point_count_ = 1;
};

}  // namespace

bool is_t1_document(const Json& document) {
  return document.is_object() &&
         (document.contains("KernelSpecification") || document.contains("ConfigurationSpace"));
}

Json t1_to_spec(const Json& document) { return T1Reader(document).read(); }

}  // namespace autotune::driver
