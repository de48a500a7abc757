#include "tuner/log/log_rows.h"

#include <nlohmann/json.hpp>

#include "runtime/text/json.h"
#include "runtime/text/quoting.h"

namespace autotune::tuner {
namespace {

using sqlite::Database;
using sqlite::Statement;

constexpr std::size_t kLongestMessage = 8192;

std::string to_column(const nlohmann::json& value) { return json_text(value); }

// Only a log with no checksums can have a column that is not what was written. It reads as empty.
template <typename T>
T from_column(const std::string& text) {
  try {
    return parse_shallow_json(text).value_or(nullptr).get<T>();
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
    for (const auto& entry : parse_shallow_json(text).value_or(nullptr)) {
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

std::optional<Trial> read_trial(const Statement& row) {
  const auto config = parse_shallow_json(row.text(2)).value_or(nullptr);
  const auto status = parse_status(row.text(4));
  if (!config.is_object() || !status) return std::nullopt;
  return Trial{.run = row.text(0),
               .phase = row.text(1) == phase_name(Phase::Final) ? Phase::Final : Phase::Search,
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

// Through JSON and back, which mends bytes that are not UTF-8: Python's sqlite3 refuses to read those.
std::string message_column(const std::string& message) {
  return from_column<std::string>(to_column(message.substr(0, kLongestMessage)));
}

}  // namespace

void throw_damaged(const Database& database) {
  throw sqlite::Failure(
      fmt::format("the log {} is damaged; `autotune gc` on its store keeps what is sound", database.path()),
      true);
}

RowReader::RowReader(const Database& database, Damage damage)
    : database_(database),
      damage_(damage),
      subject_(database,
               fmt::format("SELECT {}, is_sound, id, trial_count FROM checked_subjects WHERE key = ?",
                           kSubjectColumns)),
      runs_(database,
            "SELECT uid, strategy, seed, unix_time, seconds, finished, propose_seconds, compile_seconds, "
            "verify_seconds, timing_seconds, final_seconds, log_seconds, is_sound FROM checked_runs "
            "WHERE subject = ? ORDER BY id"),
      trials_(database,
              "SELECT uid, stage, config, is_default, status, time_ns, message, samples_ns, resources, "
              "r.compile_seconds, r.verify_seconds, r.timing_seconds, r.unix_time, "
              "r.is_sound AND u.is_sound, r.id FROM checked_runs u JOIN checked_results r ON r.run = u.id "
              "WHERE u.subject = ? ORDER BY r.id") {}

bool RowReader::accept(bool is_sound) const {
  if (!is_sound && damage_ == Damage::Throw) throw_damaged(database_);
  return is_sound;
}

std::vector<Subject> RowReader::subjects() {
  // A damaged index would hide a subject from every lookup.
  if (damage_ == Damage::Throw) accept(database_.passes("integrity_check(subjects)"));
  std::vector<Subject> subjects;
  Statement rows(database_,
                 fmt::format("SELECT {}, is_sound FROM checked_subjects ORDER BY id", kSubjectColumns));
  while (rows.step()) {
    if (accept(rows.integer(8) != 0)) subjects.push_back(read_subject(rows));
  }
  return subjects;
}

std::vector<Run> RowReader::runs(const std::string& key) {
  std::vector<Run> runs;
  for (subject_.bind(key); subject_.step() && accept(subject_.integer(8) != 0);) {
    const Subject subject = read_subject(subject_);
    for (Statement& row = runs_.bind(subject_.integer(9)); row.step();) {
      if (!accept(row.integer(12) != 0)) continue;
      runs.push_back({row.text(0),
                      subject,
                      row.text(1),
                      static_cast<std::uint64_t>(row.integer(2)),
                      row.real(3),
                      row.real(4),
                      row.integer(5) != 0,
                      {row.real(6), row.real(7), row.real(8), row.real(9), row.real(10), row.real(11)}});
    }
  }
  subject_.reset();
  return runs;
}

std::vector<Trial> RowReader::trials(const std::string& key) {
  std::vector<Trial> trials;
  // While the subject's row is open, no writer comes between its count and the trials.
  for (subject_.bind(key); subject_.step() && accept(subject_.integer(8) != 0);) {
    std::int64_t count = 0, last_id = 0;
    for (Statement& row = trials_.bind(subject_.integer(9)); row.step(); ++count) {
      if (!accept(row.integer(13) != 0 && row.integer(14) != last_id)) continue;
      last_id = row.integer(14);
      if (auto trial = read_trial(row)) trials.push_back(std::move(*trial));
    }
    accept(subject_.is_null(10) || subject_.integer(10) == count);
  }
  subject_.reset();
  return trials;
}

RowWriter::RowWriter(const Database& database, Existing existing)
    : database_(database),
      // A subject that came from a text file knows little of itself, until a search of it is recorded.
      subject_(
          database,
          fmt::format("INSERT INTO subjects ({}) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (key) "
                      "DO UPDATE SET op_id = ?3, family = ?4, target = ?5, threads = ?6, sizes = ?7, "
                      "knobs = ?8 WHERE op_id = '' AND ?3 != ''",
                      kSubjectColumns)),
      new_run_(
          database,
          "INSERT INTO runs (uid, subject, strategy, seed, unix_time) SELECT ?, id, ?, ?, ? FROM subjects "
          "WHERE key = ? ON CONFLICT DO NOTHING"),
      run_(database,
           "UPDATE runs SET seconds = ?1, finished = ?2, propose_seconds = ?3, compile_seconds = ?4, "
           "verify_seconds = ?5, timing_seconds = ?6, final_seconds = ?7, log_seconds = ?8 "
           "WHERE uid = ?9 AND seconds <= ?1"),
      trial_(database,
             fmt::format("INSERT INTO results (run, stage, config, is_default, status, time_ns, message, "
                         "samples_ns, resources, compile_seconds, verify_seconds, timing_seconds, unix_time) "
                         "SELECT id, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12 FROM runs "
                         "WHERE uid = ?13 ON CONFLICT (run, stage, config) DO {}",
                         existing == Existing::Keep
                             ? "NOTHING"
                             : "UPDATE SET status = ?4, time_ns = ?5, message = ?6, samples_ns = ?7, "
                               "timing_seconds = ?11")) {}

void RowWriter::write(const Run& run) {
  const Subject& subject = run.subject;
  subject_
      .bind(subject.name, subject.key, subject.op_id, subject.family, subject.target, subject.threads,
            to_column(subject.sizes), knobs_column(subject.knobs))
      .step();
  new_run_.bind(run.uid, run.strategy, static_cast<std::int64_t>(run.seed), run.unix_time, subject.key)
      .step();
  run_.bind(run.seconds, int{run.finished}, run.spent.propose, run.spent.compile, run.spent.verify,
            run.spent.timing, run.spent.final_round, run.spent.log, run.uid)
      .step();
}

bool RowWriter::write(const Trial& trial, const std::string& run) {
  trial_
      .bind(phase_name(trial.phase), to_column(config_to_json(trial.config)), int{trial.is_default},
            status_name(trial.verdict.status), trial.ok() ? trial.time_ns : NAN,
            message_column(trial.verdict.message), samples_column(trial.samples_ns),
            to_column(trial.resources), trial.compile_seconds, trial.verify_seconds, trial.timing_seconds,
            trial.unix_time, run)
      .step();
  return database_.changed_rows() > 0;
}

}  // namespace autotune::tuner
