#include "runtime/session/model_source.h"

#include <filesystem>

#include "runtime/base/error.h"
#include "runtime/session/model_id.h"

namespace autotune {
namespace {

// One of a later release is passed over, as a damaged one is.
template <typename Record>
std::optional<Record> readable_record(std::string_view text) {
  try {
    return read_record<Record>(text);
  } catch (const Error&) {
    return std::nullopt;
  }
}

[[noreturn]] void report_failure(const std::string& command, const ChildResult& result) {
  constexpr int kExitInterrupted = 130;
  if (result.exit_code == kExitInterrupted) fail(ErrorKind::Interrupted, "interrupted");
  constexpr std::string_view kPrefix = "autotune: error: ";
  const std::string& log = result.errors;
  const std::size_t start = log.find(kPrefix);
  if (start == std::string::npos)
    internal_error("{} ended with status {}: {}", command, result.exit_code, log);
  const std::string message = log.substr(0, log.find_last_not_of('\n') + 1).substr(start + kPrefix.size());
  throw Error(result.exit_code == 2   ? ErrorKind::BadInput
              : result.exit_code == 3 ? ErrorKind::Unavailable
                                      : ErrorKind::WorkFailed,
              message);
}

}  // namespace

ModelSource::ModelSource(const std::string& path, std::string_view bytes, const SessionSettings& settings)
    : settings_(settings), store_(settings.store) {
  if (path.empty()) {
    file_id_ = id_of_bytes(bytes);
    bytes_ = std::make_unique<MemoryFile>(bytes);
  } else {
    std::error_code ignored;
    path_ = std::filesystem::absolute(path, ignored);
    file_id_ = id_of_file(path_).value_or("");
    if (file_id_.empty())
      bad_input("{} is not a file that can be read: give the path of an .onnx file", path);
  }
  std::optional<Outline> known =
      readable_record<Outline>(store_.remark(file_id_, kOutlineRemark).value_or(""));
  outline_ = known ? std::move(*known) : read_record<Outline>(ask_command({file_id_, "", !bytes_}));
  model_id_ = id_of_model(file_id_, path_, outline_.data_locations);
}

std::vector<StepRecord> ModelSource::recorded_steps() const {
  std::vector<StepRecord> steps;
  for (const auto& [name, text] : store_.remarks(model_id_)) {
    if (!name.starts_with(kStepRemark)) continue;
    if (auto step = readable_record<StepRecord>(text)) steps.push_back(std::move(*step));
  }
  return steps;
}

StepRecord ModelSource::make_step(const std::string& scope, const Values& values) const {
  StepRequest request{file_id_, model_id_, !bytes_, scope};
  for (const auto& [name, array] : values) {
    ValueInHand& value = request.values.emplace_back();
    if (array.declared != nullptr) value.declared = *array.declared;
    value.declared.name = name;
    value.declared.dtype = dtype_name(array.dtype);
    value.shape = array.shape;
    if (array.count() > kMostDecidingElements) continue;
    const std::string bytes = array.dense_bytes();
    value.bytes.assign(bytes.begin(), bytes.end());
  }
  return read_record<StepRecord>(ask_command(request));
}

std::string ModelSource::ask_command(const StepRequest& request) const {
  const ChildResult result =
      run_child({settings_.command, "session", "--store=" + store_.root(),
                 fmt::format("--threads={}", settings_.threads), "--", bytes_ ? kAttachmentPath : path_},
                write_record(request), bytes_.get());
  if (result.exit_code > 0 || !result.output.ends_with('\n')) report_failure(settings_.command, result);
  return result.output;
}

}  // namespace autotune
