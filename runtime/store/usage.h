// When each folder of a store was last used, for gc. The time is the contents of its file `used`, so it needs
// no access times and survives a copy. Nothing here fails: a store that cannot be written gets no record.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "runtime/store/store.h"

namespace autotune::usage {

// For whoever fills the folder.
void start_record(const std::string& folder);

// A reader makes no file. Where the folder has no record, it moves the dates of `file_read`.
void note(const Store& store, const std::string& folder, const std::string& file_read);
void note(const Store& store, const Manifest& manifest);

// Notes a use now, and again when the result goes. In between, is_held() is true in every process.
std::shared_ptr<void> hold(const Store& store, const Manifest& manifest);
bool is_held(const std::string& folder);

// In seconds since 1970. Nothing if the record is absent or damaged.
std::optional<double> recorded_time(const std::string& folder);

inline constexpr const char* kRecordName = "used";

}  // namespace autotune::usage
