#include "tuner/log/sqlite.h"

#include <sqlite3.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "runtime/base/hash.h"
#include "runtime/system/no_room.h"

namespace autotune::tuner::sqlite {
namespace {

constexpr int kBusyTimeoutMs = 60'000;

// SQLite may hand over a whole number of a REAL column as either type.
void append_value(std::string& text, sqlite3_value* value) {
  const int type = sqlite3_value_type(value);
  const double real = type == SQLITE_FLOAT ? sqlite3_value_double(value) : 0.5;
  auto end = std::back_inserter(text);
  if (type == SQLITE_INTEGER || (real == std::trunc(real) && std::abs(real) < 0x1p63)) {
    fmt::format_to(end, "i{};", sqlite3_value_int64(value));
  } else if (type == SQLITE_FLOAT) {
    fmt::format_to(end, "r{:x};", std::bit_cast<std::uint64_t>(real));
  } else {
    const auto* bytes = static_cast<const char*>(sqlite3_value_blob(value));
    const std::size_t size = sqlite3_value_bytes(value);
    fmt::format_to(end, "{}:{};{}", type, size, std::string_view(size > 0 ? bytes : "", size));
  }
}

void checksum_of(sqlite3_context* context, int count, sqlite3_value** values) {
  constexpr int kHexDigits = 15;  // as many as a positive INTEGER holds
  try {
    std::string text;
    for (int i = 0; i < count; ++i) append_value(text, values[i]);
    sqlite3_result_int64(context, std::stoll(hash_text(text).substr(0, kHexDigits), nullptr, 16));
  } catch (const std::bad_alloc&) {
    sqlite3_result_error_nomem(context);
  }
}

}  // namespace

Database::Database(std::string path, Mode mode) : path_(std::move(path)), handle_(nullptr, sqlite3_close_v2) {
  // A reader opens for writing too where it may, since only then can it roll back a killed writer's journal.
  const int flags = mode == Mode::ReadOnly
                        ? SQLITE_OPEN_READONLY
                        : SQLITE_OPEN_READWRITE | (mode == Mode::Create ? SQLITE_OPEN_CREATE : 0);
  // SQLite would take a relative path that starts with "file:" for a URI.
  const std::string name = path_.starts_with("file:") ? "./" + path_ : path_;
  sqlite3* handle = nullptr;
  const int code = sqlite3_open_v2(name.c_str(), &handle, flags, nullptr);
  handle_.reset(handle);
  check(code);
  sqlite3_busy_timeout(handle, kBusyTimeoutMs);
  // An imported log is somebody else's file.
  sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  check(sqlite3_create_function(handle, "checksum_of", -1,
                                SQLITE_UTF8 | SQLITE_DETERMINISTIC | SQLITE_INNOCUOUS, nullptr, checksum_of,
                                nullptr, nullptr));
  execute("PRAGMA temp_store = MEMORY");  // the disk may be full
}

Database::Database(std::string name, std::string_view image) : Database(":memory:", Mode::Create) {
  path_ = std::move(name);
  auto* copy = static_cast<unsigned char*>(sqlite3_malloc64(image.size()));
  if (copy == nullptr) throw std::bad_alloc();
  std::memcpy(copy, image.data(), image.size());
  check(sqlite3_deserialize(handle_.get(), "main", copy, image.size(), image.size(),
                            SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_READONLY));
}

void Database::check(int code) const {
  if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return;
  std::string cause = sqlite3_errmsg(handle_.get());
  const bool is_damage =
      code == SQLITE_CORRUPT || code == SQLITE_NOTADB || cause == "unsupported file format";
  if (sqlite3_extended_errcode(handle_.get()) == SQLITE_READONLY_ROLLBACK)
    cause = "a writer of it was killed; `autotune log --store` on its folder mends that";
  const std::string message = fmt::format("cannot use the log {}: {}", path_, cause);
  if (code == SQLITE_FULL || ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) &&
                              means_no_room(sqlite3_system_errno(handle_.get()))))
    throw NoRoomError(message);
  throw Failure(message, is_damage);
}

void Database::execute(const std::string& sql) {
  check(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

bool Database::passes(std::string_view check) const {
  Statement answer(*this, fmt::format("PRAGMA main.{}", check));
  return answer.step() && answer.text(0) == "ok";
}

int Database::changed_rows() const { return sqlite3_changes(handle_.get()); }

bool Database::has_moved() const {
  int moved = 0;
  sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

Statement::Statement(const Database& database, std::string_view sql)
    : database_(database), handle_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* handle = nullptr;
  database.check(sqlite3_prepare_v2(database.handle_.get(), sql.data(), sql.size(), &handle, nullptr));
  handle_.reset(handle);
}

void Statement::reset() { sqlite3_reset(handle_.get()); }

bool Statement::step() {
  const int code = sqlite3_step(handle_.get());
  database_.check(code);
  return code == SQLITE_ROW;
}

void Statement::bind_one(int index, std::int64_t value) {
  database_.check(sqlite3_bind_int64(handle_.get(), index, value));
}

void Statement::bind_one(int index, double value) {
  database_.check(sqlite3_bind_double(handle_.get(), index, value));
}

void Statement::bind_one(int index, std::string_view value) {
  const char* text = value.empty() ? "" : value.data();
  database_.check(sqlite3_bind_text(handle_.get(), index, text, value.size(), SQLITE_TRANSIENT));
}

bool Statement::is_null(int column) const {
  return sqlite3_column_type(handle_.get(), column) == SQLITE_NULL;
}

std::int64_t Statement::integer(int column) const { return sqlite3_column_int64(handle_.get(), column); }

double Statement::real(int column) const {
  if (is_null(column)) return NAN;
  return sqlite3_column_double(handle_.get(), column);
}

std::string Statement::text(int column) const {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(handle_.get(), column));
  return text == nullptr ? "" : std::string(text, sqlite3_column_bytes(handle_.get(), column));
}

Transaction::Transaction(Database& database) : database_(database) { database.execute("BEGIN IMMEDIATE"); }

Transaction::~Transaction() {
  try {
    if (!committed_) database_.execute("ROLLBACK");
  } catch (const Error&) {
    return;  // after some errors SQLite has rolled back already
  }
}

void Transaction::commit() {
  database_.execute("COMMIT");
  committed_ = true;
}

}  // namespace autotune::tuner::sqlite
