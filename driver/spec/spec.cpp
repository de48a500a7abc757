#include "driver/spec/spec.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <iterator>
#include <nlohmann/json.hpp>
#include <sstream>

#include "codegen/graph/json_fields.h"
#include "codegen/graph/limits.h"
#include "codegen/graph/names.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

using codegen::describe_json;
using codegen::JsonFields;
using Json = nlohmann::ordered_json;

constexpr std::size_t kMaxKnobValues = 65536;
constexpr int kMaxAlignment = 4096;
constexpr int kUsualCudaAlignment = 16;  // of a float4

template <typename Step>
void within(std::string_view key, Step step) {
  codegen::with_context([&] { return quote_name(key); }, step);
}

// These texts go into generated source, or name files.
std::string one_line(const JsonFields& fields, std::string_view key) {
  const std::string& text = fields.text(key);
  if (text.empty() ||
      std::ranges::any_of(text, [](unsigned char letter) { return letter < ' ' || letter == '"'; }))
    bad_input("'{}' must be a name, with no control character or double quote", key);
  return text;
}

std::string optional_line(const JsonFields& fields, std::string_view key) {
  return fields.has(key) ? one_line(fields, key) : "";
}

const Json& object_at(const JsonFields& fields, std::string_view key) {
  static const Json kEmpty = Json::object();
  if (fields.has(key) && !fields.at(key).is_object())
    bad_input("'{}' must be an object, not {}", key, describe_json(fields.at(key)));
  return fields.has(key) ? fields.at(key) : kEmpty;
}

// One item is a list of one.
Json list_at(const JsonFields& fields, std::string_view key) {
  if (!fields.has(key)) return Json::array();
  return fields.at(key).is_array() ? fields.at(key) : Json::array({fields.at(key)});
}

Expression to_expression(const Json& value) {
  if (value.is_structured() || value.is_null())
    bad_input("{} is neither a number nor an expression", describe_json(value));
  return Expression(value.is_string() ? value.get<std::string>() : value.dump());
}

std::vector<Expression> expressions_at(const JsonFields& fields, std::string_view key) {
  std::vector<Expression> expressions;
  within(key, [&] {
    for (const Json& item : list_at(fields, key)) expressions.push_back(to_expression(item));
  });
  return expressions;
}

std::vector<std::string> texts_at(const JsonFields& fields, std::string_view key) {
  std::vector<std::string> texts;
  for (const Json& item : list_at(fields, key)) {
    if (!item.is_string()) bad_input("'{}' must be a list of strings, and has {}", key, describe_json(item));
    texts.push_back(item.get<std::string>());
  }
  return texts;
}

// A list has a flag in each item, and a string has them all.
std::vector<std::string> flags_at(const JsonFields& fields, std::string_view key) {
  if (!fields.has(key) || !fields.at(key).is_string()) return texts_at(fields, key);
  std::istringstream words(fields.text(key));
  return {std::istream_iterator<std::string>(words), {}};
}

Fill read_fill(const JsonFields& fields) {
  Fill fill{.file = optional_line(fields, "file"),
            .checksum = optional_line(fields, "checksum"),
            .seed = static_cast<std::uint64_t>(fields.integer("seed", 0))};
  if (fields.has("fill")) fill.formula = to_expression(fields.at("fill"));
  if (fields.has("range")) {
    const Json& ends = fields.list("range");
    if (ends.size() != 2 || !ends[0].is_number() || !ends[1].is_number() || ends[0] > ends[1])
      bad_input("'range' must be [low, high], not {}", describe_json(ends));
    fill.range = {ends[0].get<double>(), ends[1].get<double>()};
  }
  if (fields.has("fill") + fields.has("range") + fields.has("file") > 1)
    bad_input("give only one of 'fill', 'range' and 'file'");
  return fill;
}

Tolerance read_tolerance(const JsonFields& fields) {
  const auto read = [&](std::string_view key) -> std::optional<double> {
    if (!fields.has(key)) return std::nullopt;
    if (!(fields.real(key) >= 0) || std::isinf(fields.real(key)))
      bad_input("'{}' must be a number of 0 or more", key);
    return fields.real(key);
  };
  return {read("atol"), read("rtol"), read("total_atol"), read("negligible")};
}

ArgumentSpec read_argument(const Json& json, const std::string& name) {
  if (json.is_array()) bad_input("a tensor is written {{\"shape\": [...]}}");
  if (!json.is_object()) return {name, to_expression(json)};
  const JsonFields fields(json);
  fields.allow_only(
      "name value shape dtype write_only read_only scratch partial constant range fill file checksum seed "
      "variable "
      "only_variable");
  ArgumentSpec argument{name.empty() ? optional_line(fields, "name") : name};
  if (fields.has("value") == fields.has("shape"))
    bad_input("give 'shape' for a tensor, or 'value' for a number");
  if (fields.has("value")) argument.value = to_expression(fields.at("value"));
  argument.shape = expressions_at(fields, "shape");
  if (argument.shape.size() >= codegen::kMaxRank) bad_input("'shape' has too many dimensions");
  if (fields.has("dtype")) argument.dtype = fields.dtype("dtype");
  for (const auto& [key, use] :
       {std::pair("write_only", BufferUse::Write), std::pair("read_only", BufferUse::Read),
        std::pair("scratch", BufferUse::Scratch)}) {
    if (!fields.flag(key)) continue;
    if (argument.use) bad_input("give only one of 'write_only', 'read_only' and 'scratch'");
    argument.use = use;
  }
  argument.is_partial = fields.flag("partial");
  argument.is_constant = fields.flag("constant");
  argument.fill = read_fill(fields);
  argument.variable = optional_line(fields, "variable");
  argument.is_only_variable = fields.flag("only_variable");
  return argument;
}

void read_arguments(const JsonFields& top, KernelSpec& spec) {
  spec.is_positional = top.has("args") && top.at("args").is_array();
  for (const auto& [key, value] : (spec.is_positional ? top.at("args") : object_at(top, "args")).items()) {
    const std::string name = spec.is_positional ? "" : key;
    codegen::with_context(
        [&] {
          return spec.is_positional ? fmt::format("argument {}", spec.arguments.size() + 1)
                                    : "argument " + quote_name(name);
        },
        [&] { spec.arguments.push_back(read_argument(value, name)); });
  }
}

void read_kernel(const JsonFields& fields, const JsonFields& top, KernelSpec& spec) {
  fields.allow_only("source entry language options include_dirs alignment grid block shared_bytes");
  spec.kernel = {one_line(fields, "source"), one_line(fields, "entry")};
  const std::string language = ascii_lower(optional_line(fields, "language"));
  if (!language.empty() && language != "cuda" && language != "c++" && language != "cpp" && language != "c")
    bad_input("'language' must be c++ or cuda, not {}", quote_name(language));
  const bool has_launch = fields.has("grid") || top.has("grid") || fields.has("block") || top.has("block");
  spec.is_cuda = language.empty() ? has_launch || spec.kernel.source.ends_with(".cu") : language == "cuda";
  if (has_launch && !spec.is_cuda) bad_input("only a CUDA kernel has a 'grid' and a 'block'");
  spec.options = flags_at(fields, "options");
  spec.include_dirs = texts_at(fields, "include_dirs");
  const std::int64_t alignment = fields.integer("alignment", spec.is_cuda ? kUsualCudaAlignment : 1);
  if (alignment < 1 || alignment > kMaxAlignment || (alignment & (alignment - 1)) != 0)
    bad_input("'alignment' must be a power of two up to {}, not {}", kMaxAlignment, alignment);
  spec.alignment = static_cast<int>(alignment);
}

void read_launch(const JsonFields& kernel, const JsonFields& top, KernelSpec& spec) {
  for (const auto& [key, sizes] : {std::pair("grid", &spec.grid), std::pair("block", &spec.block)}) {
    *sizes = expressions_at(kernel.has(key) ? kernel : top, key);
    if (sizes->empty() || sizes->size() > 3)
      bad_input("a CUDA kernel needs '{}': a list of one to three expressions", key);
    sizes->resize(3, Expression("1"));
  }
  const JsonFields& holder = kernel.has("shared_bytes") ? kernel : top;
  if (holder.has("shared_bytes")) spec.shared_bytes = to_expression(holder.at("shared_bytes"));
}

void read_tiling(const JsonFields& fields, KernelSpec& spec) {
  fields.allow_only("header struct host");
  spec.tiling_struct = one_line(fields, "struct");
  spec.tiling_header = fields.has("header") ? one_line(fields, "header") : spec.kernel.source;
  if (!fields.has("host")) return;
  if (fields.at("host").is_object()) {
    const JsonFields host(fields.at("host"));
    host.allow_only("source entry");
    spec.host = {optional_line(host, "source"), optional_line(host, "entry")};
  } else if (const std::string name = one_line(fields, "host");
             name.find_first_of("./") != std::string::npos) {
    spec.host = {name, ""};
  } else {
    spec.host = {"", name};
  }
}

void read_reference(const JsonFields& fields, KernelSpec& spec) {
  fields.allow_only("entry source graph outputs atol rtol total_atol negligible");
  if (fields.has("entry") + fields.has("graph") + fields.has("outputs") > 1)
    bad_input("give only one of 'entry', 'graph' and 'outputs'");
  if (fields.has("entry") || fields.has("source"))
    spec.reference = {fields.has("source") ? one_line(fields, "source") : spec.kernel.source,
                      one_line(fields, "entry")};
  spec.reference_graph = optional_line(fields, "graph");
  spec.tolerance = read_tolerance(fields);
  for (const auto& [name, value] : object_at(fields, "outputs").items()) {
    within(name, [&] {
      const JsonFields output(value);
      output.allow_only("fill file checksum atol rtol total_atol negligible");
      if (!spec.reference_outputs.emplace_back(ExpectedSpec{name, read_fill(output), read_tolerance(output)})
               .fill.is_exact())
        bad_input("give 'fill' or 'file'");
    });
  }
}

tuner::Value to_knob_value(const python::Value& value) {
  return std::visit(
      []<typename T>(const T& held) -> tuner::Value {
        if constexpr (std::is_same_v<T, std::shared_ptr<const python::List>>) {
          bad_input("a value cannot be a list");
        } else {
          if constexpr (std::is_same_v<T, std::string>) {
            if (held.ends_with('\\') ||
                std::ranges::any_of(held, [](unsigned char letter) { return letter < ' '; }))
              bad_input("the value {} is not one line", quote_name(held));
          }
          return held;
        }
      },
      value);
}

}  // namespace

python::Value to_python(const tuner::Value& value) {
  return std::visit([](const auto& held) { return python::Value(held); }, value);
}

python::Value json_to_python(const Json& value) {
  if (value.is_array()) {
    std::vector<python::Value> items;
    for (const Json& item : value) items.push_back(json_to_python(item));
    return python::make_list(std::move(items));
  }
  if (value.is_object() || value.is_null() ||
      (value.is_number_unsigned() && value.get<std::uint64_t>() > INT64_MAX))
    bad_input("{} is not a number of 64 bits, a boolean, a string or a list", describe_json(value));
  return to_python(tuner::value_from_json(value));
}

std::vector<tuner::Value> read_knob_values(const Json& values, const python::Scope& constants) {
  const python::Value listed =
      values.is_string() ? to_expression(values).evaluate(constants) : json_to_python(values);
  if (!python::is_list(listed)) return {to_knob_value(listed)};
  if (python::items_of(listed).size() > kMaxKnobValues)
    bad_input("it has more than {} values", kMaxKnobValues);
  std::vector<tuner::Value> converted;
  for (const python::Value& item : python::items_of(listed)) converted.push_back(to_knob_value(item));
  return converted;
}

bool is_spec_document(const Json& document) {
  return document.is_object() && !document.contains("nodes") &&
         (document.contains("kernel") || document.contains("knobs"));
}

KernelSpec read_kernel_spec(const Json& document) {
  const JsonFields top(document);
  top.allow_only(
      "name kernel tiling knobs constraints constants args grid block shared_bytes reference budget trials "
      "strict");
  KernelSpec spec{.name = top.has("name") ? top.text("name") : "", .is_strict = top.flag("strict", true)};
  const Json& kernel = top.at("kernel");
  within("kernel", [&] { read_kernel(JsonFields(kernel), top, spec); });
  if (spec.is_cuda) read_launch(JsonFields(kernel), top, spec);
  if (top.has("tiling")) within("tiling", [&] { read_tiling(JsonFields(top.at("tiling")), spec); });
  if (top.has("reference"))
    within("reference", [&] { read_reference(JsonFields(top.at("reference")), spec); });

  spec.constants = {{"inf", double{INFINITY}}, {"nan", double{NAN}}};
  for (const auto& [name, value] : object_at(top, "constants").items())
    within(name, [&] { spec.constants[name] = json_to_python(value); });
  for (const auto& [name, values] : object_at(top, "knobs").items()) {
    if (!codegen::is_symbol_name(name)) bad_input("the knob {} is not a C identifier", quote_name(name));
    codegen::with_context(
        [&] { return "knob " + quote_name(name); },
        [&] {
          spec.knobs.push_back({name, tuner::KnobKind::Variant, read_knob_values(values, spec.constants)});
        });
  }
  spec.knobs = tuner::Space(std::move(spec.knobs)).knobs();  // which refuses empty and repeated values
  spec.constraints = expressions_at(top, "constraints");
  read_arguments(top, spec);

  if (top.has("budget")) spec.budget_seconds = top.real("budget");
  if (!(spec.budget_seconds.value_or(0) >= 0) || std::isinf(spec.budget_seconds.value_or(0)))
    bad_input("'budget' must be 0 seconds or more");
  if (top.integer("trials", 1) < 1) bad_input("'trials' must be 1 or more");
  if (top.has("trials"))
    spec.trials = static_cast<int>(std::min<std::int64_t>(top.integer("trials"), INT_MAX));
  return spec;
}

}  // namespace autotune::driver
