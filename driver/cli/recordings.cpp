#include "driver/cli/recordings.h"

#include <algorithm>

#include "codegen/graph/names.h"
#include "driver/cli/print.h"
#include "runtime/base/error.h"
#include "runtime/text/printable.h"
#include "runtime/text/words.h"

namespace autotune::cli {
namespace {

constexpr std::size_t kShortestKeyPrefix = 6;
constexpr std::size_t kMostListedSearches = 20;

std::string list_searches(const std::vector<tuner::Recording>& recordings) {
  std::string text;
  for (std::size_t i = 0; i < std::min(recordings.size(), kMostListedSearches); ++i) {
    text += fmt::format("\n  {}  {}", printable(recordings[i].subject.name),
                        printable(recordings[i].subject.key));
  }
  return recordings.size() > kMostListedSearches ? text + "\n  ..." : text;
}

}  // namespace

bool names_subject(const std::string& word, const tuner::Subject& subject) {
  if (word == subject.name || word == subject.key || codegen::snake_case_identifier(word) == subject.name)
    return true;
  return word.size() >= kShortestKeyPrefix &&
         (subject.key.starts_with(word) || subject.op_id.starts_with(word));
}

tuner::Recording one_recording(std::vector<tuner::Recording> recordings,
                               const std::optional<std::string>& word, std::string_view how_to_choose) {
  if (word) {
    const std::string choices = list_searches(recordings);
    std::erase_if(recordings,
                  [&](const tuner::Recording& one) { return !names_subject(*word, one.subject); });
    if (recordings.empty()) bad_input("the log has no op {}; it has:{}", quote_name(*word), choices);
  }
  const tuner::Subject& newest = recordings.back().subject;
  const auto is_another_op = [&](const tuner::Recording& one) {
    return one.subject.name != newest.name || one.subject.op_id != newest.op_id;
  };
  if (std::ranges::any_of(recordings, is_another_op)) {
    bad_input("the log has several ops; choose one by its name or key, {}:{}", how_to_choose,
              list_searches(recordings));
  }
  if (recordings.size() > 1) {
    print_note(fmt::format("taking the last of {} searches of this op; choose another by its key, {}:{}",
                           recordings.size(), how_to_choose, list_searches(recordings)));
  }
  return std::move(recordings.back());
}

}  // namespace autotune::cli
