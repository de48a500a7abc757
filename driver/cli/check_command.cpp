#include <algorithm>

#include "driver/cli/check_report.h"
#include "driver/cli/command.h"
#include "driver/cli/print.h"
#include "driver/onnx/read_onnx.h"
#include "driver/workload/variations.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::cli {
namespace {

constexpr int kUsualConfigCount = 8;

struct CheckCases {
  std::vector<std::unique_ptr<driver::Workload>> ops;
  std::vector<CheckSubject> subjects;  // one for each op
  bool all_onnx = true;
};

// The values of an option that may be repeated and may hold commas; one empty word if it is absent.
std::vector<std::string> listed_values(const Arguments& arguments, std::string_view name) {
  std::vector<std::string> words = arguments.list(name);
  if (words.empty()) words.emplace_back();
  return words;
}

driver::CheckOptions check_options_from(const Arguments& arguments) {
  driver::CheckOptions options{
      .config_count =
          arguments.integer("configs", 1, 100'000).value_or(arguments.text("config") ? 0 : kUsualConfigCount),
      .seed = arguments.seed(),
      .inputs = read_inputs(arguments.texts("input")),
      .expected = read_inputs(arguments.texts("expect")),
      .save_path = arguments.text("save").value_or("")};
  if (arguments.text("expect") && options.expected.empty()) bad_input("--expect gives no tensors");
  if (arguments.text("input") && options.inputs.empty()) bad_input("--input gives no tensors");
  for (const std::string& text : arguments.texts("config"))
    options.configs.push_back(driver::parse_config_choice(text));
  for (const std::string& text : arguments.texts("atol"))
    driver::parse_tolerance("atol", text, options.tolerances.absolute);
  for (const std::string& text : arguments.texts("rtol"))
    driver::parse_tolerance("rtol", text, options.tolerances.relative);
  const int most_listed = arguments.integer("max-mismatches").value_or(20);
  if (arguments.flag("debug")) options.listed_mismatches = most_listed;
  const driver::ProfileOptions profile{arguments.integer("num-prerun").value_or(10),
                                       arguments.integer("num-iterations", 1)};
  if (arguments.flag("profile")) options.profile = profile;
  return options;
}

// All are read before any runs, so that a mistake in the last file does not wait for the others.
CheckCases read_check_cases(const Arguments& arguments, const driver::GivenInputs& given) {
  CheckCases cases;
  for (const std::string& path : expand_folders(arguments.operands)) {
    const std::string bytes = driver::read_op_bytes(path);
    cases.all_onnx &= driver::looks_like_onnx(bytes);
    for (const std::string& type : listed_values(arguments, "dtype")) {
      const std::optional<DType> dtype = parse_dtype(type);
      if (!dtype && !type.empty()) {
        bad_input("--dtype takes f64, f32, f16, bf16, i64, i32, i16, i8, u8 or bool, not {}",
                  quote_name(type));
      }
      for (const std::string& layout : listed_values(arguments, "layout")) {
        std::unique_ptr<driver::Workload> op = op_from(bytes, path, given, arguments);
        if (!op->info().is_users_kernel()) {
          if (dtype) op = driver::with_input_dtype(*op, bytes, path, *dtype, given, dims_from(arguments));
          if (!layout.empty()) op = driver::with_layout(*op, driver::parse_layout(layout));
        } else if (dtype || !layout.empty()) {
          const driver::Layout strides = driver::parse_layout(layout.empty() ? "declared" : layout);
          op = op_from(driver::varied_spec(bytes, path, dtype, strides), path, given, arguments);
        }
        cases.subjects.push_back(
            {op->info().identifier, std::string(dtype ? dtype_name(*dtype) : ""), layout});
        cases.ops.push_back(std::move(op));
      }
    }
  }
  return cases;
}

// Inputs that only decide an ONNX model's shapes have done their work once it is read.
void drop_shape_inputs(const driver::Workload& op, driver::CheckOptions& options) {
  const std::vector<TensorSpec>& specs = op.signature().inputs;
  const auto passed_end = specs.end() - std::ssize(op.info().values);
  const auto is_given = [&](const TensorSpec& spec) { return options.inputs.contains(spec.name); };
  if (options.inputs.empty() || options.inputs.contains("") ||
      std::any_of(specs.begin(), passed_end, is_given))
    return;
  options.inputs.clear();
  if (specs.begin() != passed_end && options.expected.empty())
    print_note("--input gives none of the inputs that a call takes, so those are samples");
}

// One file may hold a whole case, as --save writes it.
void take_inputs_from_expected(const driver::Workload& op, driver::CheckOptions& options) {
  const std::vector<TensorSpec>& specs = op.signature().inputs;
  if (options.expected.empty() || !options.inputs.empty() || specs.size() == op.info().values.size()) return;
  for (const TensorSpec& output : op.signature().outputs) {
    const std::string saved = driver::saved_name(op.signature(), output);
    if (saved == output.name || !options.expected.contains(output.name) || options.expected.contains(saved))
      continue;
    bad_input(
        "{} in --expect may be the input or the output: give the input with --input, or name the output {}",
        quote_name(output.name), quote_name(saved));
  }
  for (const TensorSpec& spec : specs) {
    if (options.expected.contains(spec.name)) options.inputs[spec.name] = options.expected.at(spec.name);
  }
  if (options.inputs.empty())
    print_note("with no --input, --expect is taken to be for the samples that --save writes");
}

int check_ops(const Arguments& arguments) {
  driver::Settings settings = settings_from(arguments);
  driver::CheckOptions options = check_options_from(arguments);
  const CheckCases cases = read_check_cases(arguments, options.inputs);
  const std::vector<std::string> targets = listed_values(arguments, "target");
  for (const std::string& target : targets) driver::require_results(driver::parse_target(target));
  if (!options.save_path.empty()) {
    if (cases.ops.size() > 1) bad_input("--save takes one op, dtype and layout");
    for (const auto& sources : {arguments.operands, arguments.texts("input"), arguments.texts("expect")}) {
      refuse_to_overwrite(options.save_path, sources);
    }
  }
  if (cases.all_onnx) drop_shape_inputs(*cases.ops.front(), options);
  take_inputs_from_expected(*cases.ops.front(), options);

  int checked = 0, failed = 0;
  for (std::size_t i = 0; i < cases.ops.size(); ++i) {
    const CheckSubject& subject = cases.subjects[i];
    options.dims = dims_for(*cases.ops[i], dims_from(arguments), cases.ops);
    for (const std::string& target : targets) {
      settings.target = target;
      show_status("checking " + subject.name);
      try {
        driver::check(*cases.ops[i], settings, options, [&](const driver::CheckResult& result) {
          if (!is_standard_output(options.save_path))
            (arguments.flag("json") ? print_check_json : print_check_text)(subject, result);
          ++checked;
          failed += count_failures(result) > 0;
        });
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::WorkFailed) throw;
        print_note(fmt::format("error: {}: {}", subject.name, error.what()));
        ++checked;
        ++failed;
      }
    }
  }
  if (checked > 1) print_note(fmt::format("{} of {} checks passed", checked - failed, checked));
  return failed > 0 ? 1 : 0;
}

}  // namespace

Command check_command() {
  return {"check",
          "Compare configs of ops with the reference",
          "OP",
          1,
          INT_MAX,
          with_build_options(
              {{"configs", "N", "how many: the best, the default, then random ones (default 8)"},
               {"config", "CONFIG", "check this one: best, default, rank:N, random:SEED or KNOB=VALUE,..."},
               {"dtype", "LIST", "check with each of these dtypes for the float inputs"},
               {"layout", "LIST", "check with each of these strides: declared, padded, transposed, spaced"},
               {"input", "[NAME=]FILE", "your own inputs, in place of samples"},
               {"expect", "[NAME=]FILE", "your own outputs, in place of the reference's"},
               {"save", "FILE", "write the inputs and the expected outputs as .safetensors"},
               {"atol", "[DTYPE=]X", "an absolute tolerance, in place of the derived bounds"},
               {"rtol", "[DTYPE=]X", "a relative tolerance, in place of the derived bounds"},
               {"debug", "", "list mismatches, and the ranges of actual, expected and delta"},
               {"max-mismatches", "N", "how many --debug lists for an output (default 20)"},
               {"profile", "", "time each config that passes, and a spec's reference function"},
               {"num-prerun", "N", "untimed calls before those (default 10)"},
               {"num-iterations", "N", "timed calls (default 1000, or as many as take 2 s)"},
               {"seed", "S", "for the sample data and the random configs"}}),
          check_ops};
}

}  // namespace autotune::cli
