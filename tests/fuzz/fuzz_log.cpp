// Any bytes are either a log that can be written in every form, or a config file, or are refused as bad
// input.
#include "fuzzing.h"
#include "runtime/text/encoding.h"
#include "tuner/recorded/csv_log.h"
#include "tuner/recorded/json_logs.h"
#include "tuner/recorded/recording.h"
#include "tuner/recorded/replay.h"
#include "tuner/recorded/text_log.h"

namespace autotune {
namespace {

void fuzz(std::string_view bytes) {
  std::string text;
  if (!is_accepted([&] { text = to_utf8(std::string(bytes), "fuzz"); })) return;
  is_accepted([&] { tuner::parse_config_text(tuner::parse_config_file(text, "fuzz").line.config); });
  is_accepted([&] {
    const std::vector<tuner::Recording> recordings = tuner::parse_recordings(text, "fuzz");
    tuner::format_csv_log(recordings);
    for (const tuner::Recording& recording : recordings) {
      tuner::format_t4(recording);
      tuner::format_json_record(recording.subject, recording.trials.front());
      tuner::select_lines(tuner::to_log_lines(recording.trials), 3);
      const tuner::RecordedProblem problem(recording);
    }
  });
}

}  // namespace
}  // namespace autotune

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  autotune::fuzz({data, size});
  return 0;
}
