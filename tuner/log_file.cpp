#include "tuner/log_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <set>

#include "runtime/system/files.h"

namespace autotune::tuner {
namespace {

using Mode = sqlite::Database::Mode;

constexpr int kSchemaVersion = 1;
constexpr const char* kInMemory = ":memory:";

// Configs, samples, sizes, knobs and resources are JSON, so that plain SQL can read them.
constexpr const char* kSchema = R"(
CREATE TABLE subjects (
  id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, name TEXT NOT NULL, op_id TEXT NOT NULL,
  family TEXT NOT NULL, target TEXT NOT NULL, threads INTEGER NOT NULL, sizes TEXT NOT NULL,
  knobs TEXT NOT NULL);
CREATE TABLE runs (
  id INTEGER PRIMARY KEY AUTOINCREMENT, uid TEXT NOT NULL UNIQUE,
  subject INTEGER NOT NULL REFERENCES subjects, strategy TEXT NOT NULL, seed INTEGER NOT NULL,
  unix_time REAL NOT NULL, seconds REAL DEFAULT 0, finished INTEGER DEFAULT 0,
  propose_seconds REAL DEFAULT 0, compile_seconds REAL DEFAULT 0, verify_seconds REAL DEFAULT 0,
  timing_seconds REAL DEFAULT 0, final_seconds REAL DEFAULT 0, log_seconds REAL DEFAULT 0);
CREATE INDEX runs_by_subject ON runs (subject);
CREATE TABLE results (
  id INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL REFERENCES runs, stage TEXT NOT NULL,
  config TEXT NOT NULL, is_default INTEGER NOT NULL, status TEXT NOT NULL, time_ns REAL,
  message TEXT NOT NULL, samples_ns TEXT NOT NULL, resources TEXT NOT NULL, compile_seconds REAL,
  verify_seconds REAL, timing_seconds REAL, unix_time REAL, UNIQUE (run, stage, config));
CREATE VIEW trials (op_name, op_key, stage, config, status, time_ns) AS
  SELECT subjects.name, subjects.key, stage, config, status, time_ns
  FROM results JOIN runs ON runs.id = results.run JOIN subjects ON subjects.id = runs.subject
  ORDER BY results.id;
)";

std::int64_t query_number(const sqlite::Database& database, std::string_view sql) {
  sqlite::Statement statement(database, sql);
  return statement.step() ? statement.integer(0) : 0;
}

// A flipped bit in a column's name leaves a file that SQLite finds sound.
bool has_every_column(const sqlite::Database& database) {
  const auto columns_of = [](const sqlite::Database& some) {
    sqlite::Statement rows(
        some,
        "SELECT t.name || '.' || c.name || c.pk FROM sqlite_master t, pragma_table_info(t.name) c "
        "WHERE t.type = 'table' AND t.name IN ('subjects', 'runs', 'results')");
    std::set<std::string> columns;
    while (rows.step()) columns.insert(rows.text(0));
    return columns;
  };
  static const std::set<std::string> wanted = [&] {
    sqlite::Database sound(kInMemory, Mode::Create);
    sound.execute(kSchema);
    return columns_of(sound);
  }();
  return std::ranges::includes(columns_of(database), wanted);
}

// False for a new, empty file.
bool has_schema(const sqlite::Database& database) {
  sqlite::Statement state(
      database, "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version");
  state.step();
  if (state.integer(0) == 0 && state.integer(1) == 0) return false;
  if (state.integer(0) != kSchemaVersion || !has_every_column(database)) {
    throw sqlite::Failure(fmt::format("{} is not a log of autotune's", database.path()), true);
  }
  return true;
}

std::unique_ptr<sqlite::Database> unless_newer(std::unique_ptr<sqlite::Database> database) {
  if (const auto version = query_number(*database, "PRAGMA user_version"); version > kSchemaVersion) {
    fail(ErrorKind::Unavailable,
         "{} has schema version {}, newer than this autotune's {}: upgrade autotune, or use another --store",
         database->path(), version, kSchemaVersion);
  }
  return database;
}

std::unique_ptr<sqlite::Database> open_unless_newer(const std::string& path, Mode mode) {
  return unless_newer(std::make_unique<sqlite::Database>(path, mode));
}

std::unique_ptr<sqlite::Database> open_or_create(const std::string& path) {
  auto database = open_unless_newer(path, Mode::Create);
  if (has_schema(*database)) return database;
  if (path != kInMemory) chmod(path.c_str(), 0600);  // its journal takes the same mode
  sqlite::Transaction transaction(*database);
  if (!has_schema(*database))
    database->execute(fmt::format("{} PRAGMA user_version = {}", kSchema, kSchemaVersion));
  transaction.commit();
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
    const auto database = open_unless_newer(path, Mode::Create);
    has_schema(*database);
    sqlite::Statement check(*database, "PRAGMA integrity_check(1)");
    return check.step() && check.text(0) == "ok";
  } catch (const sqlite::Failure& failure) {
    if (!failure.is_damage()) throw;
    return false;
  }
}

}  // namespace

std::unique_ptr<sqlite::Database> open_log_to_read(const std::string& path, Mode mode) {
  if (path_exists(path)) {
    auto database = open_unless_newer(path, mode);
    if (has_schema(*database)) return database;
  }
  return open_or_create(kInMemory);
}

std::unique_ptr<sqlite::Database> open_log_image(std::string_view bytes, const std::string& name) {
  auto database = unless_newer(std::make_unique<sqlite::Database>(name, bytes));
  return has_schema(*database) ? std::move(database) : open_or_create(kInMemory);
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
