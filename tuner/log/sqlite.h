// SQLite's handles, owned. Values reach SQL only as bound parameters.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "runtime/base/error.h"

struct sqlite3;
struct sqlite3_stmt;

namespace autotune::tuner::sqlite {

class Failure : public Error {
 public:
  Failure(const std::string& message, bool is_damage)
      : Error(ErrorKind::Unavailable, message), is_damage_(is_damage) {}
  bool is_damage() const { return is_damage_; }

 private:
  bool is_damage_;
};

// Its SQL has the function checksum_of(VALUE, ...), whose results are kept in files and so never change.
// A full disk throws NoRoomError, and all else Failure.
class Database {
 public:
  enum class Mode { Create, Existing, ReadOnly };

  Database(std::string path, Mode mode);
  Database(std::string name, std::string_view image);  // in memory, from a file's bytes

  const std::string& path() const { return path_; }
  void execute(const std::string& sql);
  bool passes(std::string_view check) const;  // a pragma such as integrity_check(1)
  int changed_rows() const;
  bool has_moved() const;  // whether its path no longer leads to the file that is open

 private:
  friend class Statement;
  void check(int code) const;

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

class Statement {
 public:
  Statement(const Database& database, std::string_view sql);

  // Starts the statement again with these parameters.
  template <typename... Values>
  Statement& bind(const Values&... values) {
    reset();
    int index = 0;
    (bind_one(++index, values), ...);
    return *this;
  }
  bool step();   // true if a row is ready
  void reset();  // until it is done or reset, the file does not change under it

  bool is_null(int column) const;
  std::int64_t integer(int column) const;
  double real(int column) const;  // NULL reads as NaN
  std::string text(int column) const;

 private:
  void bind_one(int index, std::int64_t value);
  void bind_one(int index, int value) { bind_one(index, std::int64_t{value}); }
  void bind_one(int index, double value);  // NaN is stored as NULL
  void bind_one(int index, std::string_view value);

  const Database& database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_;
};

// Takes the write lock at once, so that the busy timeout applies. Rolls back unless committed.
class Transaction {
 public:
  explicit Transaction(Database& database);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void commit();

 private:
  Database& database_;
  bool committed_ = false;
};

}  // namespace autotune::tuner::sqlite
