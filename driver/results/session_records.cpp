#include "driver/results/session_records.h"

#include "runtime/base/error.h"
#include "runtime/session/model_id.h"

namespace autotune::driver {

void publish_session_entry(const Store& store, const SessionEntry& entry) {
  if (entry.file_id.empty()) return;
  try {
    store.put_remark(entry.file_id, kOutlineRemark, write_record(entry.outline));
    if (entry.model_id.empty()) return;
    const std::string text = write_record(entry.step);
    store.put_remark(entry.model_id, std::string(kStepRemark) + hash_text(text), text);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unavailable) throw;
  }
}

SessionOps session_ops_of(const Store& store, const std::string& path) {
  const std::optional<std::string> file_id = id_of_file(path);
  const std::optional<std::string> outline = file_id ? store.remark(*file_id, kOutlineRemark) : std::nullopt;
  if (!file_id || !outline) return {};
  const std::string model_id = id_of_model(*file_id, path, read_record<Outline>(*outline).data_locations);
  SessionOps found{{*file_id, model_id}};
  for (const auto& [name, text] : store.remarks(model_id)) {
    if (!name.starts_with(kStepRemark)) continue;
    const OpStep op = read_record<StepRecord>(text).op;
    if (!is_hash(op.op_id)) continue;
    found.ids.push_back(op.op_id);
    found.has_own_ops |= !op.is_tuned_whole;
  }
  return found;
}

}  // namespace autotune::driver
