#include "tuner/log/log.h"

#include <algorithm>

#include "runtime/system/no_room.h"
#include "tuner/log/log_file.h"
#include "tuner/log/log_rows.h"

namespace autotune::tuner {
namespace {

using sqlite::Database;
using sqlite::Statement;

// Other writers wait for a transaction, and each one waits for the disk.
constexpr std::size_t kRowsInTransaction = 10'000;

struct Rows {
  std::vector<Run> runs;
  std::vector<Trial> trials;

  std::size_t size() const { return runs.size() + trials.size(); }
};

int add_missing(Database& database, const Rows& rows) {
  sqlite::Transaction transaction(database);
  RowWriter writer(database, RowWriter::Existing::Keep);
  for (const Run& run : rows.runs) writer.write(run);
  int added = 0;
  for (const Trial& trial : rows.trials) added += writer.write(trial, trial.run) ? 1 : 0;
  transaction.commit();
  return added;
}

// Hands over what is sound, in batches. Nothing is being read meanwhile, so the two logs may be one file.
// Returns the first failure, if there was any.
template <typename Take>
std::optional<std::string> read_sound_rows(const Database& database, const std::string& op_id,
                                           const Take& take) {
  std::optional<std::string> failure;
  std::optional<RowReader> strict, lenient;
  const auto salvage = [&](const auto& read) -> decltype(read(*strict)) {
    for (std::optional<RowReader>* reader : {&strict, &lenient}) {
      try {
        if (!*reader)
          reader->emplace(database, reader == &strict ? RowReader::Damage::Throw : RowReader::Damage::Skip);
        return read(**reader);
      } catch (const sqlite::Failure& error) {
        if (!failure) failure = error.what();
        reader->reset();
      }
    }
    return {};
  };
  Rows batch;
  for (const Subject& subject : salvage([](RowReader& reader) { return reader.subjects(); })) {
    if (!op_id.empty() && subject.op_id != op_id) continue;
    // The trials come first, so that each has its run even if a search is adding more.
    std::ranges::move(salvage([&](RowReader& reader) { return reader.trials(subject.key); }),
                      std::back_inserter(batch.trials));
    std::ranges::move(salvage([&](RowReader& reader) { return reader.runs(subject.key); }),
                      std::back_inserter(batch.runs));
    if (batch.size() >= kRowsInTransaction) take(std::exchange(batch, {}));
  }
  if (batch.size() > 0) take(batch);
  return failure;
}

// A journal takes room, which a disk that is being cleared may not have.
template <typename Work>
void even_with_no_room(Database& database, const Work& work) {
  try {
    work();
  } catch (const NoRoomError&) {
    database.execute("PRAGMA journal_mode = MEMORY");
    work();
  }
}

}  // namespace

template <typename Work>
auto Log::surviving_damage(const Work& work) const {
  for (int attempt = 1;; ++attempt) {
    try {
      return work();
    } catch (const Error& error) {
      reader_.reset();  // a query that was left open would keep writers out
      const auto* failure = dynamic_cast<const sqlite::Failure*>(&error);
      if (failure == nullptr) throw;
      // If it has moved, another process has found the damage.
      if (access_ != Access::Write || attempt == 3 || !(failure->is_damage() || database_->has_moved()))
        throw;
    }
    const std::optional<std::string> before = set_aside_;
    database_ = attempt == 1 ? replace_damaged_log(database_->path(), set_aside_)
                             : abandon_log(*database_, set_aside_);
    if (set_aside_ != before) keep_sound_rows();
  }
}

Log::Log(const std::string& path, Access access)
    : access_(access),
      database_(access == Access::Write
                    ? open_log_to_write(path, set_aside_)
                    : open_log_to_read(path, access == Access::Inspect ? Database::Mode::ReadOnly
                                                                       : Database::Mode::Existing)) {
  if (access != Access::Write) return;
  if (set_aside_) keep_sound_rows();
  // A subject that its index has lost would look new.
  surviving_damage([&] {
    if (!database_->passes("integrity_check(subjects)")) throw_damaged(*database_);
  });
}

Log::Log(const Image& image) : access_(Access::Read), database_(open_log_image(image.bytes, image.name)) {}

Log::~Log() = default;

void Log::keep_sound_rows() const {
  std::unique_ptr<Database> damaged;
  try {
    damaged = open_damaged_log(*set_aside_);
  } catch (const sqlite::Failure&) {
    return;  // nothing in it can be trusted
  }
  read_sound_rows(*damaged, "", [&](const Rows& rows) { add_missing(*database_, rows); });
}

RowReader& Log::reader() const {
  if (!reader_) reader_ = std::make_unique<RowReader>(*database_);
  return *reader_;
}

void Log::check() const {
  surviving_damage([&] {
    if (!is_sound(*database_)) throw_damaged(*database_);
  });
}

std::vector<Subject> Log::subjects() const {
  return surviving_damage([&] { return reader().subjects(); });
}

std::vector<Trial> Log::trials(const std::string& key) const {
  return surviving_damage([&] { return reader().trials(key); });
}

std::vector<Run> Log::runs(const std::string& key) const {
  return surviving_damage([&] { return reader().runs(key); });
}

std::vector<Log::Footprint> Log::footprints() const {
  return surviving_damage([&] {
    std::vector<Footprint> footprints;
    // The config is also in an index, and the other columns take about 90 bytes.
    Statement rows(*database_,
                   "SELECT key, name, count(r.id), length(knobs) + total(90 + 2 * length(config) + "
                   "length(samples_ns) + length(message)), coalesce(max(runs.unix_time + seconds), 0) "
                   "FROM subjects LEFT JOIN runs ON runs.subject = subjects.id "
                   "LEFT JOIN results r ON r.run = runs.id GROUP BY subjects.id");
    while (rows.step())
      footprints.push_back({rows.text(0), rows.text(1), rows.integer(2), rows.integer(3), rows.real(4)});
    return footprints;
  });
}

void Log::record(const Run& run, std::span<const Trial* const> trials) {
  const Addition addition{run, {trials.begin(), trials.end()}};
  record_all({&addition, 1});
}

void Log::record_all(std::span<const Addition> additions) {
  surviving_damage([&] {
    sqlite::Transaction transaction(*database_);
    RowWriter writer(*database_, RowWriter::Existing::Update);
    for (const auto& [run, trials] : additions) {
      writer.write(run);
      for (const Trial* trial : trials) writer.write(*trial, trial->run.empty() ? run.uid : trial->run);
    }
    transaction.commit();
  });
}

int Log::merge(const Log& other, const std::string& op_id) {
  if (&other == this) return 0;
  int added = 0;
  const std::optional<std::string> failure = read_sound_rows(*other.database_, op_id, [&](const Rows& rows) {
    added += surviving_damage([&] { return add_missing(*database_, rows); });
  });
  if (failure) bad_input("{}", *failure);
  return added;
}

void Log::erase_all(std::span<const std::string> keys) {
  const auto erase = [&] {
    sqlite::Transaction transaction(*database_);
    for (const char* sql : {"DELETE FROM results WHERE run IN (SELECT runs.id FROM runs JOIN subjects ON "
                            "subjects.id = subject WHERE key = ?)",
                            "DELETE FROM runs WHERE subject IN (SELECT id FROM subjects WHERE key = ?)",
                            "DELETE FROM subjects WHERE key = ?"}) {
      Statement statement(*database_, sql);
      for (const std::string& key : keys) statement.bind(key).step();
    }
    transaction.commit();
  };
  surviving_damage([&] { even_with_no_room(*database_, erase); });
}

void Log::compact() {
  surviving_damage([&] { even_with_no_room(*database_, [&] { database_->execute("VACUUM"); }); });
}

}  // namespace autotune::tuner
