#include "tuner/log/log_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "runtime/system/files.h"
#include "tuner/log/log_schema.h"

namespace autotune::tuner {
namespace {

using Mode = sqlite::Database::Mode;

constexpr const char* kInMemory = ":memory:";

std::unique_ptr<sqlite::Database> open_or_create(const std::string& path) {
  auto database = std::make_unique<sqlite::Database>(path, Mode::Create);
  // Its journal takes the same mode.
  if (schema_version(*database) == 0 && path != kInMemory) chmod(path.c_str(), 0600);
  bring_schema_up_to_date(*database);
  add_checked_views(*database, Checksums::Present);
  seal_what_is_written(*database);
  return database;
}

std::unique_ptr<sqlite::Database> as_it_is(std::unique_ptr<sqlite::Database> database) {
  const int version = schema_version(*database);
  if (version == 0) return open_or_create(kInMemory);
  add_checked_views(*database, checksums_of_version(version));
  return database;
}

std::string move_to_unused_name(const std::string& path) {
  std::string aside = path + ".damaged";
  for (int n = 2; path_exists(aside); ++n) aside = fmt::format("{}.damaged-{}", path, n);
  if (std::rename(path.c_str(), aside.c_str()) != 0) {
    fail(ErrorKind::Unavailable, "{} is damaged and cannot be moved: {}", path, std::strerror(errno));
  }
  std::rename((path + "-journal").c_str(), (aside + "-journal").c_str());
  return aside;
}

bool is_intact(const std::string& path) {
  try {
    return is_sound(*open_log_to_read(path, Mode::Existing));
  } catch (const sqlite::Failure& failure) {
    if (!failure.is_damage()) throw;
    return false;
  }
}

}  // namespace

std::unique_ptr<sqlite::Database> open_log_to_read(const std::string& path, Mode mode) {
  return path_exists(path) ? as_it_is(std::make_unique<sqlite::Database>(path, mode))
                           : open_or_create(kInMemory);
}

std::unique_ptr<sqlite::Database> open_log_image(std::string_view bytes, const std::string& name) {
  return as_it_is(std::make_unique<sqlite::Database>(name, bytes));
}

std::unique_ptr<sqlite::Database> open_damaged_log(const std::string& path) {
  auto database = std::make_unique<sqlite::Database>(path, Mode::ReadOnly);
  add_checked_views(*database, Checksums::Present);
  return database;
}

bool is_sound(const sqlite::Database& log) {
  sqlite::Statement damaged(
      log,
      "SELECT 1 FROM checked_results WHERE NOT is_sound UNION ALL SELECT 1 FROM checked_runs WHERE NOT "
      "is_sound UNION ALL SELECT 1 FROM checked_subjects s WHERE NOT is_sound OR trial_count != "
      "(SELECT count(*) FROM runs JOIN results ON results.run = runs.id WHERE runs.subject = s.id)");
  return log.passes("integrity_check(1)") && !damaged.step();
}

std::unique_ptr<sqlite::Database> open_log_to_write(const std::string& path,
                                                    std::optional<std::string>& set_aside) {
  try {
    return open_or_create(path);
  } catch (const sqlite::Failure& failure) {
    if (!failure.is_damage()) throw;
  }
  return replace_damaged_log(path, set_aside);
}

std::unique_ptr<sqlite::Database> replace_damaged_log(const std::string& path,
                                                      std::optional<std::string>& set_aside) {
  const FileLock lock(path + ".repair");  // or a second process could move the replacement too
  if (!is_intact(path)) set_aside = move_to_unused_name(path);
  return open_or_create(path);
}

std::unique_ptr<sqlite::Database> abandon_log(const sqlite::Database& damaged,
                                              std::optional<std::string>& set_aside) {
  const FileLock lock(damaged.path() + ".repair");
  if (!damaged.has_moved()) set_aside = move_to_unused_name(damaged.path());
  return open_or_create(damaged.path());
}

}  // namespace autotune::tuner
