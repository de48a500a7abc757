#include "tuner/log/log_schema.h"

#include <algorithm>
#include <array>
#include <set>

namespace autotune::tuner {
namespace {

constexpr int kSchemaVersion = 2;

// Configs, samples, sizes, knobs and resources are JSON, so that plain SQL can read them. A file's schema
// must match this text to the letter, so a change to it is a further version.
constexpr const char* kFirstVersion = R"(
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

constexpr const char* kSecondVersion = R"(
ALTER TABLE subjects ADD COLUMN trial_count INTEGER NOT NULL DEFAULT 0;
ALTER TABLE subjects ADD COLUMN checksum INTEGER;
ALTER TABLE runs ADD COLUMN checksum INTEGER;
ALTER TABLE results ADD COLUMN checksum INTEGER;
UPDATE subjects SET trial_count =
  (SELECT count(*) FROM runs JOIN results ON results.run = runs.id WHERE runs.subject = subjects.id);
)";

struct CheckedTable {
  std::string_view name;
  std::string_view columns;  // all but the checksum
};

constexpr CheckedTable kCheckedTables[] = {
    {"subjects", "id, key, name, op_id, family, target, threads, sizes, knobs, trial_count"},
    {"runs",
     "id, uid, subject, strategy, seed, unix_time, seconds, finished, propose_seconds, compile_seconds, "
     "verify_seconds, timing_seconds, final_seconds, log_seconds"},
    {"results",
     "id, run, stage, config, is_default, status, time_ns, message, samples_ns, resources, compile_seconds, "
     "verify_seconds, timing_seconds, unix_time"}};

std::string columns_before_update(const CheckedTable& table) {
  std::string columns = "old.";
  for (const char c : table.columns) columns += c == ' ' ? " old." : std::string(1, c);
  return columns;
}

void upgrade_from(sqlite::Database& database, int version) {
  if (version < 1) database.execute(kFirstVersion);
  if (version < 2) {
    database.execute(kSecondVersion);
    for (const auto& [name, columns] : kCheckedTables)
      database.execute(fmt::format("UPDATE {} SET checksum = checksum_of({})", name, columns));
  }
  database.execute(fmt::format("PRAGMA user_version = {}", kSchemaVersion));
}

struct Schema {
  std::int64_t version = 0;
  std::set<std::string> definitions;
};

// In one statement, since another process may be making the tables.
Schema read_schema(const sqlite::Database& database) {
  sqlite::Statement rows(database,
                         "SELECT user_version, type || name || tbl_name || coalesce(sql, '') "
                         "FROM pragma_user_version LEFT JOIN main.sqlite_master");
  Schema schema;
  while (rows.step()) {
    schema.version = rows.integer(0);
    if (std::string text = rows.text(1); !text.empty()) schema.definitions.insert(std::move(text));
  }
  return schema;
}

const std::set<std::string>& definitions_of_version(std::int64_t version) {
  static const auto kByVersion = [] {
    std::array<std::set<std::string>, kSchemaVersion> all;
    sqlite::Database sound(":memory:", sqlite::Database::Mode::Create);
    sound.execute(kFirstVersion);
    all[0] = read_schema(sound).definitions;
    upgrade_from(sound, 1);
    all[1] = read_schema(sound).definitions;
    return all;
  }();
  return kByVersion.at(version - 1);
}

}  // namespace

int schema_version(const sqlite::Database& database) {
  // A newer file is left alone even if this SQLite cannot read its tables.
  sqlite::Statement stated(database, "PRAGMA user_version");
  if (stated.step() && stated.integer(0) > kSchemaVersion) {
    fail(ErrorKind::Unavailable,
         "{} has schema version {}, newer than this autotune's {}: upgrade autotune, or use another --store",
         database.path(), stated.integer(0), kSchemaVersion);
  }
  const auto [version, definitions] = read_schema(database);
  if (version == 0 && definitions.empty()) return 0;
  // A flipped bit in a column's name leaves a file that SQLite finds sound.
  if (version < 1 || version > kSchemaVersion ||
      !std::ranges::includes(definitions, definitions_of_version(version)))
    throw sqlite::Failure(fmt::format("{} is not a log of autotune's", database.path()), true);
  return static_cast<int>(version);
}

void bring_schema_up_to_date(sqlite::Database& database) {
  if (schema_version(database) == kSchemaVersion) return;
  sqlite::Transaction transaction(database);
  upgrade_from(database, schema_version(database));  // another process may have been quicker
  transaction.commit();
}

Checksums checksums_of_version(int version) { return version < 2 ? Checksums::Absent : Checksums::Present; }

void add_checked_views(sqlite::Database& database, Checksums checksums) {
  for (const auto& [name, columns] : kCheckedTables) {
    std::string shown = fmt::format("{0}, checksum IS checksum_of({0}) AS is_sound", columns);
    if (checksums == Checksums::Absent) {
      const std::size_t count = columns.find("trial_count");
      shown = fmt::format("{}{}, 1 AS is_sound", columns.substr(0, count),
                          count == std::string_view::npos ? "" : "NULL AS trial_count");
    }
    database.execute(fmt::format("CREATE TEMP VIEW checked_{0} AS SELECT {1} FROM main.{0}", name, shown));
  }
}

// The triggers are temporary, so that the file needs no function that other programs lack.
void seal_what_is_written(sqlite::Database& database) {
  for (const CheckedTable& table : kCheckedTables) {
    const std::string seal =
        fmt::format("UPDATE {} SET checksum = checksum_of({}) WHERE id = new.id;", table.name, table.columns);
    database.execute(
        fmt::format("CREATE TEMP TRIGGER seal_new_{0} AFTER INSERT ON main.{0} BEGIN {1} END;"
                    "CREATE TEMP TRIGGER seal_changed_{0} AFTER UPDATE OF {2} ON main.{0} "
                    "WHEN old.checksum = checksum_of({3}) BEGIN {1} END;",
                    table.name, seal, table.columns, columns_before_update(table)));
  }
  database.execute(
      "CREATE TEMP TRIGGER count_results AFTER INSERT ON main.results BEGIN UPDATE subjects SET trial_count "
      "= trial_count + 1 WHERE id = (SELECT subject FROM runs WHERE id = new.run); END");
}

}  // namespace autotune::tuner
