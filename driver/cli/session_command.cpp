#include "driver/cli/command.h"
#include "driver/cli/print.h"
#include "driver/jobs/defer.h"
#include "driver/jobs/tune.h"
#include "driver/results/session_records.h"
#include "driver/workload/read_op.h"
#include "driver/workload/wrong_files.h"
#include "runtime/base/error.h"
#include "runtime/session/model_id.h"

namespace autotune::cli {
namespace {

void commit_defaults(const driver::Workload& op, const SymbolValues& sizes,
                     const driver::Settings& settings) {
  if (op.is_cut()) {
    driver::tune(op, settings, {.budget_seconds = 0, .tries_model = false, .dims = driver::dims_at(sizes)});
    return;
  }
  const driver::DeferredOp deferred{&op.whole(), sizes};
  if (const driver::Deferral done = driver::defer({&deferred, 1}, settings).front(); !done.result)
    fail(ErrorKind::WorkFailed, "{}", done.failure);
}

int answer_session(const Arguments& arguments) {
  const auto request = read_record<StepRequest>(driver::read_op_bytes("-"));
  const driver::Settings settings = settings_from(arguments);
  const Store store(settings.store);
  const std::string& path = arguments.operands.front();
  const std::string label = request.is_file ? path : "the model";
  std::string bytes = driver::read_op_bytes(path);
  if (request.model_id.empty()) {
    if (!driver::looks_like_onnx(bytes)) driver::refuse_as_onnx(bytes, label);
    const driver::SessionEntry entry{.file_id = id_of_bytes(bytes),
                                     .outline = driver::read_outline(bytes, label)};
    driver::publish_session_entry(store, entry);
    print_line(write_record(entry.outline));
    return 0;
  }

  const std::optional<std::string> file = request.is_file ? std::optional(path) : std::nullopt;
  driver::OnnxGraph read = driver::read_onnx_step(std::move(bytes), label, file, request, store.is_bundle());
  driver::SessionEntry entry = read.entry;
  if (entry.step.control.graphs.empty()) {
    const SymbolValues given_sizes = read.given_sizes;
    if (read.graph.name.empty()) read.graph.name = "model";
    const std::unique_ptr<driver::Workload> op = driver::make_onnx_workload(std::move(read));
    op->rename(fmt::format("{}_{:.6}", op->info().name, op->info().id));  // a model may have many
    op->set_naming({.force = Naming::Force::Weak});  // the file's names are for the op that `tune` reads
    if (!store.is_bundle()) commit_defaults(*op, op->sizes_to_serve(given_sizes), settings);
    entry = op->session_entry();
  }
  driver::publish_session_entry(store, entry);
  print_line(write_record(entry.step));
  return 0;
}

}  // namespace

Command session_command() {
  return {"session",
          "Make what an InferenceSession asks for on standard input; sessions run this themselves",
          "MODEL",
          1,
          1,
          {{"threads", "N", "threads for the kernels"}},
          answer_session};
}

}  // namespace autotune::cli
