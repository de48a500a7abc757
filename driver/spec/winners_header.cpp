#include "driver/spec/winners_header.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include <regex>
#include "codegen/emit/source_writer.h"
#include "driver/spec/wrapper.h"

namespace autotune::driver {
namespace {

void write_macros(const BoundKernel& kernel, const std::string& prefix, const tuner::Config& config,
                  codegen::SourceWriter& out) {
  for (const auto& [name, value] : config) {
    if (kernel.declarations.is_macro(name)) out.line("#define {} {}", name, macro_text(value));
    out.line("#define {}_{} {}", prefix, name, macro_text(value));
  }
  for (const auto& [name, value] : launch_macros(kernel, config)) out.line("#define {} {}", name, value);
  std::vector<std::string> flags = knob_flags(kernel.spec.options, kernel.scope_with(config));
  if (flags.empty()) return;
  static const std::regex kSpecial(R"([\s\\"'])");  // to a shell, and in a compiler's response file
  for (std::string& flag : flags) flag = std::regex_replace(flag, kSpecial, "\\$&");
  out.line("#define {}_COMPILE_OPTIONS {}", prefix, nlohmann::json(codegen::joined(flags, " ")).dump());
}

// Past the last bucket, the last serves.
void write_picker(const BoundKernel& kernel, const std::string& identifier,
                  std::span<const SizedConfig> buckets, codegen::SourceWriter& out) {
  std::vector<std::string> parameters;
  parameters.reserve(kernel.signature.symbols.size());
  for (const Symbol& symbol : kernel.signature.symbols) parameters.push_back("long long size_" + symbol.name);
  out.open(fmt::format("static inline int {}_bucket({})", identifier, codegen::joined(parameters)));
  for (std::size_t k = 0; k + 1 < buckets.size(); ++k) {
    std::vector<std::string> tests;
    tests.reserve(parameters.size());
    for (std::size_t i = 0; i < parameters.size(); ++i)
      tests.push_back(fmt::format("size_{} <= {}", kernel.signature.symbols[i].name, buckets[k].high[i]));
    out.line("if ({}) return {};", codegen::joined(tests, " && "), k);
  }
  for (const Symbol& symbol : kernel.signature.symbols) out.line("(void)size_{};", symbol.name);
  out.line("return {};", buckets.size() - 1);
  out.close();
}

}  // namespace

std::string winners_header(const BoundKernel& kernel, const std::string& identifier,
                           std::span<const SizedConfig> buckets) {
  std::string prefix = identifier;
  std::ranges::transform(prefix, prefix.begin(), [](unsigned char letter) { return std::toupper(letter); });
  codegen::SourceWriter out;
  out.line("/* The knobs of {}, as autotune chose them. Include this before the kernel. */", identifier);
  out.line("#ifndef AUTOTUNE_{0}_KNOBS_H\n#define AUTOTUNE_{0}_KNOBS_H\n", prefix);
  if (kernel.signature.symbols.empty()) {
    write_macros(kernel, prefix, buckets.front().config, out);
  } else {
    out.line("#define {}_BUCKET_COUNT {}\n\n#ifndef __OPENCL_VERSION__", prefix, buckets.size());
    write_picker(kernel, identifier, buckets, out);
    for (const auto& [name, value] : buckets.front().config) {
      std::string values;
      for (const SizedConfig& bucket : buckets) values += macro_text(bucket.config.at(name)) + ", ";
      const auto is_whole = [&, &knob = name](const SizedConfig& bucket) {
        return python::is_integer(to_python(bucket.config.at(knob)));
      };
      if (!std::ranges::all_of(buckets, is_whole)) continue;
      out.line(
          "static inline long long {}_{}(int at_bucket) {{ const long long at_values[] = {{{}}}; return "
          "at_values[at_bucket]; }}",
          identifier, name, values.substr(0, values.size() - 2));
    }
    out.line("#endif\n\n#ifndef {0}_BUCKET\n#define {0}_BUCKET {1}\n#endif", prefix, buckets.size() - 1);
    for (std::size_t k = 0; k < buckets.size(); ++k) {
      out.line("#{} {}_BUCKET == {}", k == 0 ? "if" : "elif", prefix, k);
      write_macros(kernel, prefix, buckets[k].config, out);
    }
    out.line("#else\n#error \"{}_BUCKET names no bucket\"\n#endif", prefix);
  }
  out.write("\n#endif");
  return out.text();
}

}  // namespace autotune::driver
