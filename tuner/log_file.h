// Opens search.db: its schema, its version, and what happens to a damaged file.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tuner/sqlite.h"

namespace autotune::tuner {

std::unique_ptr<sqlite::Database> open_log_to_read(const std::string& path, sqlite::Database::Mode mode);
std::unique_ptr<sqlite::Database> open_log_image(std::string_view bytes, const std::string& name);

// If the file is damaged, moves it, puts its new path in `set_aside`, and starts another.
std::unique_ptr<sqlite::Database> open_log_to_write(const std::string& path,
                                                    std::optional<std::string>& set_aside);

// The same, but it checks every page first: for damage that shows only once the file is in use.
std::unique_ptr<sqlite::Database> replace_damaged_log(const std::string& path,
                                                      std::optional<std::string>& set_aside);

// For damage that the check does not find, as in the count of free pages, but that stops the work again.
std::unique_ptr<sqlite::Database> abandon_log(const sqlite::Database& damaged,
                                              std::optional<std::string>& set_aside);

}  // namespace autotune::tuner
