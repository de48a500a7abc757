// Picking ops out of a log, for `log`, `select` and `replay`.
#pragma once

#include "driver/cli/command.h"
#include "tuner/recorded/recording.h"

namespace autotune::cli {

inline constexpr Option kRecordedOpOption{"op", "NAME", "the op's name or key, where the log has several"};

// Whether the word is the search's name, as given or as an identifier, or the start of its key or op id.
bool names_subject(const std::string& word, const tuner::Subject& subject);

// The one that `word` names, or the only one. Of several searches of one op it takes the newest, and says so.
// Throws BadInput, listing the choices, for several ops or none.
tuner::Recording one_recording(std::vector<tuner::Recording> recordings,
                               const std::optional<std::string>& word, std::string_view how_to_choose);

}  // namespace autotune::cli
