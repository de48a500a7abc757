// Subjects, runs and trials as the rows of search.db. Each class prepares its statements once.
#pragma once

#include <string>
#include <vector>

#include "tuner/log/log.h"
#include "tuner/log/sqlite.h"

namespace autotune::tuner {

class RowReader {
 public:
  // What becomes of a row that fails its checksum, or is missing.
  enum class Damage { Throw, Skip };

  explicit RowReader(const sqlite::Database& database, Damage damage = Damage::Throw);

  std::vector<Subject> subjects();
  std::vector<Run> runs(const std::string& key);
  std::vector<Trial> trials(const std::string& key);

 private:
  bool accept(bool is_sound) const;

  const sqlite::Database& database_;
  Damage damage_;
  sqlite::Statement subject_, runs_, trials_;
};

class RowWriter {
 public:
  enum class Existing { Keep, Update };  // of a trial that the log has

  RowWriter(const sqlite::Database& database, Existing existing);

  void write(const Run& run);
  // Returns whether it changed the log.
  bool write(const Trial& trial, const std::string& run);

 private:
  const sqlite::Database& database_;
  sqlite::Statement subject_, new_run_, run_, trial_;
};

[[noreturn]] void throw_damaged(const sqlite::Database& database);

}  // namespace autotune::tuner
