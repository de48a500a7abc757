// Opens search.db with its checked views, and in place of a damaged file.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tuner/log/sqlite.h"

namespace autotune::tuner {

// These leave the schema at the version that it has.
std::unique_ptr<sqlite::Database> open_log_to_read(const std::string& path, sqlite::Database::Mode mode);
std::unique_ptr<sqlite::Database> open_log_image(std::string_view bytes, const std::string& name);
// Whatever its schema has become. Only rows with checksums can be read.
std::unique_ptr<sqlite::Database> open_damaged_log(const std::string& path);

// Reads every page and row.
bool is_sound(const sqlite::Database& log);

// If the file is damaged, moves it, puts its new path in `set_aside`, and starts another.
std::unique_ptr<sqlite::Database> open_log_to_write(const std::string& path,
                                                    std::optional<std::string>& set_aside);

// The same, but it checks the whole file first: for damage that shows only once the file is in use.
std::unique_ptr<sqlite::Database> replace_damaged_log(const std::string& path,
                                                      std::optional<std::string>& set_aside);

// For damage that the check does not find, as in the count of free pages, but that stops the work again.
std::unique_ptr<sqlite::Database> abandon_log(const sqlite::Database& damaged,
                                              std::optional<std::string>& set_aside);

}  // namespace autotune::tuner
