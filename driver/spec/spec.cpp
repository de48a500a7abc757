#include "driver/spec/spec.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <nlohmann/json.hpp>

#include "codegen/graph/json_fields.h"
#include "codegen/graph/limits.h"
#include "codegen/graph/names.h"
#include "driver/core/flags.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

using codegen::describe_json;
using codegen::JsonFields;
using Json = nlohmann::ordered_json;

constexpr std::size_t kMaxKnobValues = 65536;
constexpr int kMaxAlignment = 4096;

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
  return split_flags(fields.text(key));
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
      "name value shape strides padded dtype write_only read_only scratch partial constant runtime returned "
      "reported range fill file checksum seed variable only_variable");
  ArgumentSpec argument{name.empty() ? optional_line(fields, "name") : name};
  argument.is_returned = fields.flag("returned");
  argument.is_reported = fields.flag("reported");
  argument.is_runtime = fields.flag("runtime");
  const bool is_one_number = argument.is_runtime || argument.is_returned || argument.is_reported;
  if (!is_one_number && fields.has("value") == fields.has("shape"))
    bad_input("give 'shape' for a tensor, or 'value' for a number");
  if (fields.has("value") && !is_one_number) argument.value = to_expression(fields.at("value"));
  argument.shape = expressions_at(fields, "shape");
  for (const auto& [key, sizes] :
       {std::pair("strides", &argument.strides), std::pair("padded", &argument.padded)}) {
    *sizes = expressions_at(fields, key);
    if (fields.has(key) && sizes->size() != argument.shape.size())
      bad_input("'{}' must be as long as 'shape'", key);
  }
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
  if (fields.has("value") && is_one_number) argument.fill.formula = to_expression(fields.at("value"));
  if (argument.is_returned || argument.is_reported) argument.use = BufferUse::Write;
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

std::string device_for(const std::string& language, const std::string& source, bool has_launch) {
  if (language.empty())
    return source.ends_with(".cl") ? "opencl" : has_launch || source.ends_with(".cu") ? "cuda" : "cpu";
  if (language == "cuda" || language == "opencl") return language;
  if (language != "c++" && language != "cpp" && language != "c")
    bad_input("'language' must be c, c++, cuda or opencl, not {}", quote_name(language));
  if (has_launch) bad_input("only a CUDA or OpenCL kernel has a 'grid' and a 'block'");
  return "cpu";
}

void read_kernel(const JsonFields& fields, const JsonFields& top, KernelSpec& spec) {
  fields.allow_only("source entry language options include_dirs alignment grid block shared_bytes");
  spec.kernel = {one_line(fields, "source"), one_line(fields, "entry")};
  const std::string language = ascii_lower(optional_line(fields, "language"));
  spec.device = device_for(language, spec.kernel.source,
                           fields.has("grid") || top.has("grid") || fields.has("block") || top.has("block"));
  spec.may_be_c = language != "cpp";
  spec.options = flags_at(fields, "options");
  spec.include_dirs = texts_at(fields, "include_dirs");
  if (!fields.has("alignment")) return;
  const std::int64_t alignment = fields.integer("alignment");
  if (alignment < 1 || alignment > kMaxAlignment || (alignment & (alignment - 1)) != 0)
    bad_input("'alignment' must be a power of two up to {}, not {}", kMaxAlignment, alignment);
  spec.alignment = static_cast<int>(alignment);
}

// What `fields` lacks stays as it is.
void read_launch(const JsonFields& fields, StepSpec& step) {
  for (const auto& [key, sizes] : {std::pair("grid", &step.grid), std::pair("block", &step.block)}) {
    if (!fields.has(key)) continue;
    *sizes = expressions_at(fields, key);
    if (sizes->empty() || sizes->size() > 3)
      bad_input("'{}' must be a list of one to three expressions", key);
    sizes->resize(3, Expression("1"));
  }
  if (fields.has("shared_bytes")) step.shared_bytes = to_expression(fields.at("shared_bytes"));
}

void read_steps(const JsonFields& kernel, const JsonFields& top, KernelSpec& spec) {
  StepSpec first{spec.kernel.entry};
  if (spec.launches()) {
    read_launch(top, first);
    read_launch(kernel, first);
    if (first.grid.empty() || first.block.empty()) {
      bad_input("{} kernel needs '{}': a list of one to three expressions",
                spec.is_cuda() ? "a CUDA" : "an OpenCL", first.grid.empty() ? "grid" : "block");
    }
  }
  spec.steps = {first};
  within("then", [&] {
    for (const Json& item : list_at(top, "then")) {
      const Json whole = item.is_string() ? Json{{"entry", item}} : item;
      const JsonFields fields(whole);
      fields.allow_only(spec.launches() ? "entry args grid block shared_bytes" : "entry args");
      StepSpec& step = spec.steps.emplace_back(first);
      step.entry = one_line(fields, "entry");
      read_launch(fields, step);
      for (const auto& [name, value] : object_at(fields, "args").items())
        step.arguments[name] = to_expression(value);
    }
  });
  if (top.has("repeat")) within("repeat", [&] { spec.repeats = to_expression(top.at("repeat")); });
}

Symbol read_symbol(const std::string& name, const JsonFields& fields) {
  fields.allow_only("min max");
  const Symbol symbol{name, fields.integer("min", 1), fields.integer("max")};
  if (!codegen::is_symbol_name(name)) bad_input("a symbol's name must be a C identifier");
  if (symbol.min < 0 || symbol.min > symbol.max) bad_input("it needs 0 <= min <= max");
  return symbol;
}

ObjectiveSpec read_objective(const JsonFields& fields) {
  fields.allow_only("minimize maximize limits");
  if (fields.has("minimize") && fields.has("maximize")) bad_input("give 'minimize' or 'maximize', not both");
  ObjectiveSpec objective{.is_maximised = fields.has("maximize"), .limits = expressions_at(fields, "limits")};
  for (const char* key : {"minimize", "maximize"}) {
    if (fields.has(key)) objective.value = to_expression(fields.at(key));
  }
  return objective;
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
  fields.allow_only("entry verifier source graph outputs atol rtol total_atol negligible");
  if (fields.has("entry") + fields.has("verifier") + fields.has("graph") + fields.has("outputs") > 1)
    bad_input("give only one of 'entry', 'verifier', 'graph' and 'outputs'");
  const std::string source = fields.has("source") ? one_line(fields, "source") : spec.kernel.source;
  if (fields.has("verifier")) {
    spec.verifier = {source, one_line(fields, "verifier")};
  } else if (fields.has("entry") || fields.has("source")) {
    spec.reference = {source, one_line(fields, "entry")};
  }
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

// A listed config that leaves a knob out has that knob's first value.
void read_knobs(const JsonFields& top, KernelSpec& spec) {
  const auto add = [&](const std::string& name, const Json& values) -> tuner::Knob& {
    if (!codegen::is_symbol_name(name)) bad_input("the knob {} is not a C identifier", quote_name(name));
    if (std::ranges::count(spec.symbols, name, &Symbol::name) > 0)
      bad_input("{} is both a knob and a symbol", quote_name(name));
    codegen::with_context(
        [&] { return "knob " + quote_name(name); },
        [&] {
          spec.knobs.push_back({name, tuner::KnobKind::Variant, read_knob_values(values, spec.constants)});
        });
    return spec.knobs.back();
  };
  for (const auto& [name, values] : object_at(top, "knobs").items()) add(name, values);
  for (const Json& listed : list_at(top, "configs")) {
    if (!listed.is_object() || spec.configs.size() == kMaxKnobValues)
      bad_input("'configs' must be a list of at most {} objects", kMaxKnobValues);
    tuner::Config& config = spec.configs.emplace_back();
    for (const auto& [name, given] : listed.items()) {
      const auto known = std::ranges::find(spec.knobs, name, &tuner::Knob::name);
      tuner::Knob& knob = known != spec.knobs.end() ? *known : add(name, Json::array());
      within(name, [&] { config[name] = to_knob_value(json_to_python(given)); });
      if (std::ranges::count(knob.values, config[name]) == 0) knob.values.push_back(config[name]);
    }
  }
  spec.knobs = tuner::Space(std::move(spec.knobs)).knobs();  // which refuses empty and repeated values
  for (tuner::Config& config : spec.configs) {
    for (const tuner::Knob& knob : spec.knobs) config.try_emplace(knob.name, knob.values.front());
  }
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
      "name kernel then repeat tiling knobs configs constraints constants symbols args grid block "
      "shared_bytes "
      "reference objective budget trials strict files");
  KernelSpec spec{.name = top.has("name") ? top.text("name") : "", .is_strict = top.flag("strict", true)};
  const Json& kernel = top.at("kernel");
  within("kernel", [&] { read_kernel(JsonFields(kernel), top, spec); });
  read_steps(JsonFields(kernel), top, spec);
  if (top.has("objective"))
    within("objective", [&] { spec.objective = read_objective(JsonFields(top.at("objective"))); });
  for (const auto& [name, range] : object_at(top, "symbols").items())
    within(name, [&] { spec.symbols.push_back(read_symbol(name, JsonFields(range))); });
  if (top.has("tiling")) within("tiling", [&] { read_tiling(JsonFields(top.at("tiling")), spec); });
  if (top.has("reference"))
    within("reference", [&] { read_reference(JsonFields(top.at("reference")), spec); });

  spec.constants = {{"inf", double{INFINITY}}, {"nan", double{NAN}}};
  for (const auto& [name, value] : object_at(top, "constants").items())
    within(name, [&] { spec.constants[name] = json_to_python(value); });
  read_knobs(top, spec);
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
