#include "tuner/log.h"

#include <nlohmann/json.hpp>

#include "tuner/log_file.h"

namespace autotune::tuner {
namespace {

using sqlite::Database;
using sqlite::Statement;

constexpr std::size_t kLongestMessage = 8192;

std::string to_column(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// A column that is not what was written reads as empty: one spoilt row should not cost the others.
template <typename T>
T from_column(const std::string& text) {
  try {
    return nlohmann::json::parse(text).get<T>();
  } catch (const nlohmann::json::exception&) {
    return {};
  }
}

std::string knobs_column(const std::vector<Knob>& knobs) {
  auto list = nlohmann::json::array();
  for (const Knob& knob : knobs) {
    auto values = nlohmann::json::array();
    for (const Value& value : knob.values) values.push_back(value_to_json(value));
    list.push_back({{"name", knob.name},
                    {"tiling", knob.kind == KnobKind::Tiling},
                    {"values", values},
                    {"default", knob.initial}});
  }
  return to_column(list);
}

std::vector<Knob> knobs_from_column(const std::string& text) {
  std::vector<Knob> knobs;
  try {
    for (const auto& entry : nlohmann::json::parse(text)) {
      Knob& knob = knobs.emplace_back();
      knob.name = entry.at("name").get<std::string>();
      knob.kind = entry.at("tiling").get<bool>() ? KnobKind::Tiling : KnobKind::Variant;
      knob.initial = entry.at("default").get<std::uint32_t>();
      for (const auto& value : entry.at("values")) knob.values.push_back(value_from_json(value));
    }
  } catch (const nlohmann::json::exception&) {
    knobs.clear();
  }
  return knobs;
}

// Rounded well below what a timer resolves, to keep the log small.
std::string samples_column(const std::vector<double>& samples) {
  std::string text;
  for (const double sample : samples) {
    if (std::isfinite(sample))
      text += fmt::format("{}{:.{}f}", text.empty() ? "" : ",", sample, sample < 1e4 ? 2 : 0);
  }
  return "[" + text + "]";
}

constexpr std::string_view kSubjectColumns = "name, key, op_id, family, target, threads, sizes, knobs";

Subject read_subject(const Statement& row) {
  return {row.text(0),
          row.text(1),
          row.text(2),
          row.text(3),
          row.text(4),
          static_cast<int>(row.integer(5)),
          from_column<std::vector<double>>(row.text(6)),
          knobs_from_column(row.text(7))};
}

void write_run(const Database& database, const Run& run) {
  const Subject& subject = run.subject;
  // A subject that came from a text file knows little of itself, until a search of it is recorded.
  Statement(
      database,
      fmt::format("INSERT INTO subjects ({}) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (key) DO "
                  "UPDATE SET op_id = ?3, family = ?4, target = ?5, threads = ?6, sizes = ?7, knobs = ?8 "
                  "WHERE op_id = '' AND ?3 != ''",
                  kSubjectColumns))
      .bind(subject.name, subject.key, subject.op_id, subject.family, subject.target, subject.threads,
            to_column(subject.sizes), knobs_column(subject.knobs))
      .step();
  Statement(database,
            "INSERT INTO runs (uid, subject, strategy, seed, unix_time) SELECT ?, id, ?, ?, ? FROM subjects "
            "WHERE key = ? ON CONFLICT DO NOTHING")
      .bind(run.uid, run.strategy, static_cast<std::int64_t>(run.seed), run.unix_time, subject.key)
      .step();
  Statement(database,
            "UPDATE runs SET seconds = ?1, finished = ?2, propose_seconds = ?3, compile_seconds = ?4, "
            "verify_seconds = ?5, "
            "timing_seconds = ?6, final_seconds = ?7, log_seconds = ?8 WHERE uid = ?9 AND seconds <= ?1")
      .bind(run.seconds, int{run.finished}, run.spent.propose, run.spent.compile, run.spent.verify,
            run.spent.timing, run.spent.final_round, run.spent.log, run.uid)
      .step();
}

class TrialWriter {
 public:
  enum class Existing { Keep, Update };

  TrialWriter(const Database& database, Existing existing)
      : statement_(
            database,
            fmt::format(
                "INSERT INTO results (run, stage, config, is_default, status, time_ns, message, samples_ns, "
                "resources, "
                "compile_seconds, verify_seconds, timing_seconds, unix_time) "
                "SELECT id, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12 FROM runs WHERE uid = ?13 "
                "ON CONFLICT (run, stage, config) DO {}",
                existing == Existing::Keep ? "NOTHING"
                                           : "UPDATE SET status = ?4, time_ns = ?5, message = ?6, samples_ns "
                                             "= ?7, timing_seconds = ?11")) {}

  void write(const Trial& trial, const std::string& run) {
    statement_
        .bind(stage_name(trial.stage), to_column(config_to_json(trial.config)), int{trial.is_default},
              status_name(trial.verdict.status), trial.ok() ? trial.time_ns : NAN,
              shortened(trial.verdict.message), samples_column(trial.samples_ns), to_column(trial.resources),
              trial.compile_seconds, trial.verify_seconds, trial.timing_seconds, trial.unix_time, run)
        .step();
  }

 private:
  // Through JSON and back, which mends bytes that are not UTF-8: Python's sqlite3 refuses to read those.
  static std::string shortened(const std::string& message) {
    return from_column<std::string>(to_column(message.substr(0, kLongestMessage)));
  }

  Statement statement_;
};

std::optional<Trial> read_trial(const Statement& row) {
  const auto config = nlohmann::json::parse(row.text(2), nullptr, false);
  const auto status = parse_status(row.text(4));
  if (!config.is_object() || !status) return std::nullopt;
  return Trial{.run = row.text(0),
               .stage = row.text(1) == stage_name(Stage::Final) ? Stage::Final : Stage::Search,
               .config = config_from_json(config),
               .is_default = row.integer(3) != 0,
               .verdict = {*status, row.text(6)},
               .time_ns = row.real(5),
               .samples_ns = from_column<std::vector<double>>(row.text(7)),
               .resources = from_column<Resources>(row.text(8)),
               .compile_seconds = row.real(9),
               .verify_seconds = row.real(10),
               .timing_seconds = row.real(11),
               .unix_time = row.real(12)};
}

template <typename Read>
auto as_input(const Read& read) {
  try {
    return read();
  } catch (const sqlite::Failure& failure) {
    bad_input("{}", failure.what());
  }
}

}  // namespace

Log::Log(const std::string& path, Access access)
    : access_(access),
      database_(access == Access::Write
                    ? open_log_to_write(path, set_aside_)
                    : open_log_to_read(path, access == Access::Read ? Database::Mode::Existing
                                                                    : Database::Mode::ReadOnly)) {}

Log::Log(const Image& image) : access_(Access::Read), database_(open_log_image(image.bytes, image.name)) {}

Log::~Log() = default;

template <typename Work>
auto Log::surviving_damage(const Work& work) const {
  for (int attempt = 1;; ++attempt) {
    try {
      return work();
    } catch (const sqlite::Failure& failure) {
      if (!failure.is_damage() || access_ != Access::Write || attempt == 3) throw;
    }
    database_ = attempt == 1 ? replace_damaged_log(database_->path(), set_aside_)
                             : abandon_log(*database_, set_aside_);
  }
}

std::vector<Subject> Log::subjects() const {
  return surviving_damage([&] {
    std::vector<Subject> subjects;
    Statement rows(*database_, fmt::format("SELECT {} FROM subjects ORDER BY id", kSubjectColumns));
    while (rows.step()) subjects.push_back(read_subject(rows));
    return subjects;
  });
}

std::vector<Trial> Log::trials(const std::string& key) const {
  return surviving_damage([&] {
    std::vector<Trial> trials;
    Statement rows(
        *database_,
        "SELECT uid, stage, config, is_default, status, time_ns, message, samples_ns, resources, "
        "r.compile_seconds, "
        "r.verify_seconds, r.timing_seconds, r.unix_time FROM results r JOIN runs ON runs.id = r.run "
        "JOIN subjects ON subjects.id = runs.subject WHERE key = ? ORDER BY r.id");
    for (rows.bind(key); rows.step();) {
      if (auto trial = read_trial(rows)) trials.push_back(std::move(*trial));
    }
    return trials;
  });
}

std::vector<Run> Log::runs(const std::string& key) const {
  return surviving_damage([&] {
    std::vector<Run> runs;
    Statement rows(
        *database_,
        fmt::format("SELECT {}, uid, strategy, seed, unix_time, seconds, finished, propose_seconds, "
                    "compile_seconds, verify_seconds, timing_seconds, final_seconds, log_seconds FROM runs "
                    "JOIN subjects ON subjects.id = runs.subject WHERE key = ? ORDER BY runs.id",
                    kSubjectColumns));
    for (rows.bind(key); rows.step();) {
      runs.push_back(
          {rows.text(8),
           read_subject(rows),
           rows.text(9),
           static_cast<std::uint64_t>(rows.integer(10)),
           rows.real(11),
           rows.real(12),
           rows.integer(13) != 0,
           {rows.real(14), rows.real(15), rows.real(16), rows.real(17), rows.real(18), rows.real(19)}});
    }
    return runs;
  });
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
  surviving_damage([&] {
    sqlite::Transaction transaction(*database_);
    write_run(*database_, run);
    TrialWriter writer(*database_, TrialWriter::Existing::Update);
    for (const Trial* trial : trials) writer.write(*trial, trial->run.empty() ? run.uid : trial->run);
    transaction.commit();
  });
}

int Log::merge(const Log& other, const std::string& op_id) {
  int added = 0;
  for (const Subject& subject : as_input([&] { return other.subjects(); })) {
    if (!op_id.empty() && subject.op_id != op_id) continue;
    // Read before taking the write lock: the two logs may be one file.
    const std::vector<Trial> trials = as_input([&] { return other.trials(subject.key); });
    const std::vector<Run> runs = as_input([&] { return other.runs(subject.key); });
    added += surviving_damage([&] {
      sqlite::Transaction transaction(*database_);
      for (const Run& run : runs) write_run(*database_, run);
      TrialWriter writer(*database_, TrialWriter::Existing::Keep);
      int count = 0;
      for (const Trial& trial : trials) {
        writer.write(trial, trial.run);
        count += database_->changed_rows();
      }
      transaction.commit();
      return count;
    });
  }
  return added;
}

void Log::erase_all(std::span<const std::string> keys) {
  surviving_damage([&] {
    sqlite::Transaction transaction(*database_);
    for (const char* sql : {"DELETE FROM results WHERE run IN (SELECT runs.id FROM runs JOIN subjects ON "
                            "subjects.id = subject WHERE key = ?)",
                            "DELETE FROM runs WHERE subject IN (SELECT id FROM subjects WHERE key = ?)",
                            "DELETE FROM subjects WHERE key = ?"}) {
      Statement statement(*database_, sql);
      for (const std::string& key : keys) statement.bind(key).step();
    }
    transaction.commit();
  });
}

void Log::compact() {
  surviving_damage([&] { database_->execute("VACUUM"); });
}

}  // namespace autotune::tuner
