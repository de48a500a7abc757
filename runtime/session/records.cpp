#include "runtime/session/records.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/base/dtype.h"
#include "runtime/base/error.h"
#include "runtime/text/quoting.h"

namespace autotune {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeclaredSize, size, name)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Declaration, name, type, dtype, has_rank, shape)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Outline, name, inputs, defaults, outputs, metadata, data_locations)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Decision, name, open, pattern)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OpStep, op_id, signature, decisions, unread, is_tuned_whole, is_makeshift)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Subgraph, scope, inputs, outputs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ControlStep, inputs, outputs, graphs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepRecord, situation, op, control)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ValueInHand, declared, shape, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepRequest, file_id, model_id, is_file, scope, values)

std::string Decision::pattern_of(std::string_view dtype, const std::vector<std::int64_t>& shape,
                                 std::string bytes) const {
  const std::int64_t width = byte_size(parse_dtype(dtype).value_or(DType::U8));
  for (const std::int64_t element : open) {
    if (element >= 0 && element < std::ssize(bytes) / width) std::fill_n(&bytes[element * width], width, 0);
  }
  bytes += dtype;
  for (const std::int64_t size : shape) bytes += "," + std::to_string(size);
  return hash_text(bytes);
}

template <typename Record>
std::string write_record(const Record& record) {
  return json_text(nlohmann::json(record));
}

template <typename Record>
Record read_record(std::string_view text) {
  try {
    return nlohmann::json::parse(text).get<Record>();
  } catch (const nlohmann::json::exception& error) {
    fail(ErrorKind::WorkFailed, "a session's record cannot be read: {}", error.what());
  }
}

template std::string write_record(const Outline&);
template std::string write_record(const StepRecord&);
template std::string write_record(const StepRequest&);
template Outline read_record(std::string_view);
template StepRecord read_record(std::string_view);
template StepRequest read_record(std::string_view);

}  // namespace autotune
