#include "driver/workload/join_pieces.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "codegen/emit/host_printer.h"

namespace autotune::driver {
namespace {

constexpr std::string_view kStepFunctions = R"(
static i32 plan_step(const AutotuneKernelDescriptor& piece, const i64* symbols, void* tiling, i64* packed_at,
                     i64& workspace_bytes) {
  AutotuneKernelNeeds needs{};
  const i32 status = piece.tiling(symbols, nullptr, tiling, &needs);
  packed_at[1] = packed_at[0] + at::round_up(needs.packed_bytes, AUTOTUNE_BUFFER_ALIGNMENT);
  workspace_bytes = at::max(workspace_bytes, needs.workspace_bytes);
  return status;
}

static void* packed_part(const void* packed, const i64* packed_at) {
  return packed && packed_at[1] > packed_at[0] ? (char*)packed + packed_at[0] : nullptr;
}
)";

// One file of every piece, each in a namespace of its own.
std::string in_namespaces(std::span<const codegen::Sources> pieces, std::string codegen::Sources::* file) {
  std::string text;
  for (std::size_t i = 0; i < pieces.size(); ++i)
    text += fmt::format("\nnamespace piece_{0} {{\n{1}}}  // namespace piece_{0}\n", i, pieces[i].*file);
  return text;
}

std::string includes(std::initializer_list<std::string_view> headers) {
  return fmt::format("#include \"{}\"\n", fmt::join(headers, "\"\n#include \""));
}

std::string tiling_struct(const Plan& plan) {
  std::string text = fmt::format(
      "\nusing at::i32, at::i64;\n\nstruct Tiling {{\n"
      "  i64 buffer_at[{}];  // the last is where the pieces' workspace starts\n  i64 packed_at[{}];\n"
      "  i64 view_at[{}];\n",
      plan.buffer_bytes.size() + 1, plan.steps.size() + 1, plan.views.size() + 1);
  for (std::size_t i = 0; i < plan.steps.size(); ++i)
    text += fmt::format("  piece_{}::Tiling step_{};\n", plan.steps[i].op, i);
  return text + "};\n";
}

std::string tiling_function(const Plan& plan, int symbol_count) {
  std::string text = R"(
static i32 fill_tiling(const i64* symbols, const i64*, void* tiling_data, AutotuneKernelNeeds* needs) {
  Tiling& tiling = *static_cast<Tiling*>(tiling_data);
  i64 workspace_bytes = tiling.buffer_at[0] = tiling.packed_at[0] = 0;
)";
  for (int i = 0; i < symbol_count; ++i) {
    text +=
        fmt::format("  if (symbols[{0}] < {1} || symbols[{0}] > {2}) return AUTOTUNE_KERNEL_BAD_TILING;\n", i,
                    plan.symbols[i].min, plan.symbols[i].max);
  }
  const auto spell = [&](const std::string& name) {
    return fmt::format("symbols[{}]",
                       std::ranges::find(plan.symbols, name, &Symbol::name) - plan.symbols.begin());
  };
  for (std::size_t i = 0; i < plan.buffer_bytes.size(); ++i) {
    text += fmt::format(
        "  tiling.buffer_at[{}] = tiling.buffer_at[{}] + at::round_up({}, AUTOTUNE_BUFFER_ALIGNMENT);\n",
        i + 1, i, plan.buffer_bytes[i].to_source(spell));
  }
  for (std::size_t i = 0; i < plan.views.size(); ++i)
    text += fmt::format("  tiling.view_at[{}] = {};\n", i, plan.views[i].offset_bytes.to_source(spell));
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    std::string symbols;
    for (const int symbol : plan.steps[i].symbols)
      symbols += symbol < symbol_count ? fmt::format("symbols[{}], ", symbol) : "0, ";
    text += fmt::format(
        "  const i64 symbols_{0}[] = {{{1}0}};\n"
        "  if (const i32 status = plan_step(piece_{2}::autotune_kernel_v1, symbols_{0}, &tiling.step_{0}, "
        "tiling.packed_at + {0}, workspace_bytes)) return status;\n",
        i, symbols, plan.steps[i].op);
  }
  return text + fmt::format(
                    "  *needs = {{tiling.buffer_at[{}] + workspace_bytes, tiling.packed_at[{}]}};\n"
                    "  return AUTOTUNE_KERNEL_OK;\n}}\n",
                    plan.buffer_bytes.size(), plan.steps.size());
}

// `prepare` reads no buffer and no view.
std::string step_args(const Plan& plan, std::size_t step, int arg_count, bool prepares) {
  std::vector<std::string> args;
  for (const auto* places : {&plan.steps[step].inputs, &plan.steps[step].outputs}) {
    for (const int place : *places) {
      const std::ptrdiff_t buffer = place - arg_count, view = buffer - std::ssize(plan.buffer_bytes);
      args.push_back(buffer < 0 ? fmt::format("args[{}]", place)
                     : prepares ? "nullptr"
                     : view < 0
                         ? fmt::format("memory + tiling.buffer_at[{}]", buffer)
                         : fmt::format("(char*)args[{}] + tiling.view_at[{}]", plan.views[view].place, view));
    }
  }
  return fmt::format("{{{}}}", fmt::join(args, ", "));
}

std::string prepare_function(const Plan& plan, int arg_count) {
  std::string text = R"(
static i32 prepare(void* const* args, const void* tiling_data, void* packed, const AutotuneKernelContext* context) {
  const Tiling& tiling = *static_cast<const Tiling*>(tiling_data);
)";
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    text += fmt::format(
        "  if (void* const part = packed_part(packed, tiling.packed_at + {0})) {{\n"
        "    void* const own[] = {1};\n"
        "    if (const i32 status = piece_{2}::autotune_kernel_v1.prepare(own, &tiling.step_{0}, part, "
        "context)) return status;\n  }}\n",
        i, step_args(plan, i, arg_count, true), plan.steps[i].op);
  }
  return text + "  return AUTOTUNE_KERNEL_OK;\n}\n";
}

std::string run_function(const Plan& plan, int arg_count) {
  std::string text = R"(
static i32 run(void* const* args, const void* tiling_data, void* workspace, const void* packed,
               const AutotuneKernelContext* context) {
  const Tiling& tiling = *static_cast<const Tiling*>(tiling_data);
  char* const memory = static_cast<char*>(workspace);
)";
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    text += fmt::format(
        "  void* const args_{0}[] = {1};\n"
        "  if (const i32 status = piece_{2}::autotune_kernel_v1.run(args_{0}, &tiling.step_{0}, memory + "
        "tiling.buffer_at[{3}], packed_part(packed, tiling.packed_at + {0}), context)) return status;\n",
        i, step_args(plan, i, arg_count, false), plan.steps[i].op, plan.buffer_bytes.size());
  }
  return text + "  return AUTOTUNE_KERNEL_OK;\n}\n";
}

}  // namespace

codegen::Sources join_pieces(const std::string& name, const Plan& plan, const Signature& signature,
                             std::span<const codegen::Sources> pieces) {
  const auto arg_count = static_cast<int>(signature.inputs.size() + signature.outputs.size());
  const auto symbol_count = static_cast<int>(signature.symbols.size());
  const std::string own_header = name + "_tiling_data.h";
  const std::string descriptor = fmt::format(
      "\nstatic const char* const kKnobNames[] = {{nullptr}};\n\n"
      "{} const AutotuneKernelDescriptor autotune_kernel_v1 = {{\n"
      "  AUTOTUNE_KERNEL_ABI_VERSION, sizeof(Tiling), {}, 0, kKnobNames, fill_tiling, prepare, run,\n}};\n",
      codegen::kExported, symbol_count);
  return {.tiling_header = "#pragma once\n\n" +
                           includes({"autotune/scalar.h", "autotune/cpu/product_plan.h"}) +
                           in_namespaces(pieces, &codegen::Sources::tiling_header) + tiling_struct(plan),
          .host = includes({own_header, "autotune/kernel_abi.h"}) +
                  in_namespaces(pieces, &codegen::Sources::host) + std::string(kStepFunctions) +
                  tiling_function(plan, symbol_count) + prepare_function(plan, arg_count) +
                  run_function(plan, arg_count) + descriptor,
          .device = includes({own_header, "autotune/cpu/kernel.h", "autotune/cpu/byte_product.h",
                              "autotune/cpu/code_dots.h", "autotune/cpu/winograd.h", "autotune/sort.h"}) +
                    in_namespaces(pieces, &codegen::Sources::device)};
}

}  // namespace autotune::driver
