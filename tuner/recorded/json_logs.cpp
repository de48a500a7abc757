#include "tuner/recorded/json_logs.h"

#include <algorithm>
#include <climits>
#include <ctime>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "runtime/base/error.h"
#include "runtime/text/json.h"
#include "runtime/text/quoting.h"
#include "tuner/recorded/objective.h"

namespace autotune::tuner {
namespace {

constexpr double kKernelTunerFailure = 1e20;  // what its early releases wrote for a failed config
constexpr double kMillisecondNs = 1e6;
constexpr std::size_t kMostObjectives = 16;
constexpr std::pair<Status, std::string_view> kInvalidities[] = {
    {Status::Ok, "correct"},      {Status::Compile, "compile"},   {Status::Crash, "runtime"},
    {Status::Timeout, "timeout"}, {Status::Wrong, "correctness"}, {Status::Compile, "constraints"}};

const nlohmann::json& member(const nlohmann::json& object, const std::string& name) {
  static const nlohmann::json kAbsent;
  const auto found = object.find(name);
  return found == object.end() ? kAbsent : *found;
}

// A number, also one in quotes; else NaN.
double number_in(const nlohmann::json& value) {
  if (!value.is_string()) return value.is_number() ? value.get<double>() : NAN;
  const auto parsed = nlohmann::json::parse(value.get<std::string>(), nullptr, false);
  return parsed.is_number() ? parsed.get<double>() : NAN;
}

std::vector<double> numbers_in(const nlohmann::json& list) {
  std::vector<double> numbers(list.size());
  std::ranges::transform(list, numbers.begin(), number_in);
  return numbers;
}

double mean_of(const std::vector<double>& numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), 0.0) / std::max<std::size_t>(numbers.size(), 1);
}

std::string text_in(const nlohmann::json& value) { return value.is_string() ? value.get<std::string>() : ""; }

std::string lower_text_in(const nlohmann::json& value) { return plain_name(text_in(value)); }

// Writers of T4 differ: timeunit, TimeUnit, time_unit.
const nlohmann::json& member_like(const nlohmann::json& object, const std::string& name) {
  for (auto entry = object.begin(); object.is_object() && entry != object.end(); ++entry) {
    std::string key = plain_name(entry.key());
    std::erase(key, '_');
    if (key == name) return *entry;
  }
  return member(object, name);
}

// NaN if none is given.
double unit_ns(const nlohmann::json& unit) {
  if (lower_text_in(unit).empty()) return NAN;
  if (const auto known = time_unit_ns(text_in(unit))) return *known;
  bad_input("unknown unit of time '{:.40}'", text_in(unit));
}

const nlohmann::json& measurement_named(const nlohmann::json& record, const std::string& name) {
  static const nlohmann::json kNone;
  for (const auto& measurement : member(record, "measurements")) {
    if (lower_text_in(member(measurement, "name")) == plain_name(name)) return measurement;
  }
  return kNone;
}

double measured_value(const nlohmann::json& measurement) {
  const nlohmann::json& value = member(measurement, "value");
  return value.is_array() && !value.empty() ? mean_of(numbers_in(value)) : number_in(value);
}

void settle(Trial& trial, double time, Status status_if_none) {
  if (trial.verdict.ok() && !(time > 0 && time < kKernelTunerFailure)) trial.verdict.status = status_if_none;
  trial.time_ns = trial.verdict.ok() ? time : NAN;
}

nlohmann::json t4_of_ktt_result(const nlohmann::json& record) {
  nlohmann::json result = {{"configuration", nlohmann::json::object()}};
  for (const auto& knob : record["Configuration"])
    result["configuration"][text_in(member(knob, "Name"))] = member(knob, "Value");
  const std::string status = lower_text_in(member(record, "Status"));
  result["invalidity"] = status == "ok"                  ? "correct"
                         : status == "validationfailed"  ? "correctness"
                         : status == "compilationfailed" ? "compile"
                                                         : "runtime";
  result["measurements"].push_back({{"name", "time"}, {"value", member(record, "TotalDuration")}});
  return result;
}

class JsonLogReader {
 public:
  void take(const std::string& section, const nlohmann::json& record) {
    if (section == "cache") return take_cache_entry(record);
    if (record.contains("configuration")) return take_t4_result(record);
    if (record.contains("Configuration")) return take_t4_result(t4_of_ktt_result(record));
    take_own_record(record);
  }

  std::vector<Recording> finish(const nlohmann::json& documents) {
    for (const auto& document : documents) {
      if (document.contains("config") || document.contains("configuration")) take("", document);
    }
    if (foreign_.trials.empty()) return std::move(own_);
    const nlohmann::json& head = documents.at(0);
    if (is_cache_) {
      finish_cache(head);
    } else {
      finish_t4(member_like(head, "metadata"));
    }
    if (foreign_.objectives.size() == 1 && foreign_.objectives[0].name == "time") foreign_.objectives.clear();
    own_.push_back(std::move(foreign_));
    return std::move(own_);
  }

 private:
  // Which members are knobs is known only at the end, since the head may follow the cache.
  void take_cache_entry(const nlohmann::json& record) {
    is_cache_ = true;
    Trial& trial = foreign_.trials.emplace_back();
    for (const auto& [name, value] : record.items()) {
      if (name != "time" && name != "times" && name != "timestamp")
        trial.config[name] = value_from_json(value);
    }
    has_times_ |= record.contains("time");
    const std::string error = text_in(member(record, "time"));
    settle(trial, number_in(member(record, "time")),
           error.starts_with("Compil") || error.starts_with("Invalid") ? Status::Compile : Status::Crash);
    trial.time_ns *= kMillisecondNs;
    if (!trial.ok()) trial.verdict.message = error;
  }

  void finish_cache(const nlohmann::json& head) {
    const nlohmann::json& declared = member(head, "tune_params");
    if (!declared.is_object()) bad_input("a Kernel Tuner cache needs \"tune_params\"");
    if (!has_times_) bad_input("no entry of the cache has a \"time\"");
    foreign_.subject = {.name = text_in(member(head, "kernel_name")),
                        .target = text_in(member(head, "device_name"))};
    for (const auto& [name, values] : declared.items()) {
      Knob& knob = foreign_.subject.knobs.emplace_back(Knob{name});
      for (const auto& value : values) knob.values.push_back(value_from_json(value));
    }
    const std::string objective = text_in(member(head, "objective"));
    if (!objective.empty()) foreign_.objectives = {{objective}};
    for (Trial& trial : foreign_.trials) {
      if (const auto value = trial.config.find(objective); value != trial.config.end())
        trial.resources[objective] = as_number(value->second).value_or(NAN);
      std::erase_if(trial.config, [&](const auto& entry) { return !declared.contains(entry.first); });
    }
  }

  // Returns the measurement that is the kernel's time, if there is one.
  const nlohmann::json& take_objectives(const nlohmann::json& record, Trial& trial) {
    const nlohmann::json* time = &measurement_named(record, "time");
    for (const auto& listed : member(record, "objectives")) {
      Objective objective{text_in(listed)};
      const nlohmann::json& measurement = measurement_named(record, objective.name);
      objective.unit = text_in(member(measurement, "unit"));
      const std::optional<double> unit = time_unit_ns(objective.unit);
      const bool is_a_time = unit || (objective.unit.empty() && is_name_of_time(objective.name));
      if (is_a_time && time->is_null()) time = &measurement;
      if (is_a_time && (time == &measurement || measurement.is_null())) objective = {"time"};
      if (objective.name != "time" && !measurement.is_null())
        trial.resources[objective.name] = measured_value(measurement) * unit.value_or(1);
      if (unit && objective.name != "time") objective.unit = "ns";
      // A failure often has no measurements to go by.
      if (trial.verdict.ok() && !objective.name.empty()) add_objective(objective);
    }
    return *time;
  }

  void add_objective(const Objective& objective) {
    const auto known = std::ranges::find(foreign_.objectives, objective.name, &Objective::name);
    if (known == foreign_.objectives.end()) {
      if (foreign_.objectives.size() == kMostObjectives)
        bad_input("it has more objectives than the limit of {}", kMostObjectives);
      foreign_.objectives.push_back(objective);
    } else if (known->unit.empty()) {
      known->unit = objective.unit;
    } else if (!objective.unit.empty() && known->unit != objective.unit) {
      bad_input("'{:.40}' is in both '{:.40}' and '{:.40}'", known->name, known->unit, objective.unit);
    }
  }

  // Times stay in the file's unit until the end, unless a measurement names its own.
  void take_t4_result(const nlohmann::json& record) {
    Trial& trial = foreign_.trials.emplace_back();
    trial.config = config_from_json(record["configuration"]);
    trial.is_default = member(record, "default") == true;
    if (const std::string invalidity = lower_text_in(member(record, "invalidity")); !invalidity.empty()) {
      const auto* known =
          std::ranges::find(kInvalidities, invalidity, &std::pair<Status, std::string_view>::second);
      if (known == std::end(kInvalidities))
        bad_input("result {} has the unknown invalidity '{:.40}'", foreign_.trials.size(), invalidity);
      trial.verdict.status = known->first;
    }
    const nlohmann::json& correctness = member(record, "correctness");
    if (trial.verdict.ok() && (correctness == false || number_in(correctness) < 1))
      trial.verdict.status = Status::Wrong;
    const nlohmann::json& times = member(record, "times");
    trial.compile_seconds =
        number_in(member(times, times.contains("compilation") ? "compilation" : "compilation_time"));
    trial.samples_ns = numbers_in(member(times, "runtimes"));
    const nlohmann::json& time = take_objectives(record, trial);
    settle(trial, time.is_null() ? mean_of(trial.samples_ns) : measured_value(time), Status::Crash);
    t4_units_.push_back(unit_ns(member(time, "unit")));
  }

  void finish_t4(const nlohmann::json& metadata) {
    foreign_.subject = {.name = text_in(member(metadata, "name")),
                        .key = text_in(member(metadata, "key")),
                        .target = text_in(member(metadata, "target"))};
    const double stated = unit_ns(member_like(metadata, "timeunit"));
    for (std::size_t i = 0; i < foreign_.trials.size(); ++i) {
      Trial& trial = foreign_.trials[i];
      double unit = std::isnan(stated) ? kMillisecondNs : stated;
      // Units are a thousand apart, so runtimes that are near the measurement have its unit.
      const bool are_alike = std::abs(std::log10(mean_of(trial.samples_ns) / trial.time_ns)) < 1.5;
      if (are_alike && !std::isnan(t4_units_[i])) unit = t4_units_[i];
      trial.time_ns *= std::isnan(t4_units_[i]) ? unit : t4_units_[i];
      for (double& sample : trial.samples_ns) sample *= unit;
      trial.compile_seconds *= unit * 1e-9;
    }
  }

  void take_own_record(const nlohmann::json& record) {
    if (!record.contains("config")) bad_input("a record has neither \"config\" nor \"configuration\"");
    const std::string key = text_in(member(record, "op_key"));
    const auto [place, is_new] = places_.try_emplace(key, own_.size());
    if (is_new) own_.push_back({{.name = text_in(member(record, "op_name")), .key = key}});
    Recording* recording = &own_[place->second];
    Trial& trial = recording->trials.emplace_back();
    const nlohmann::json& config =
        record["config"];  // the view's column, as sqlite3 -json prints it, is a string
    trial.config =
        config_from_json(config.is_string() ? parse_shallow_json(text_in(config)).value_or(nullptr) : config);
    trial.phase =
        lower_text_in(member(record, "stage")) == phase_name(Phase::Final) ? Phase::Final : Phase::Search;
    trial.is_default = member(record, "default") == true;
    if (const std::string name = lower_text_in(member(record, "status")); !name.empty()) {
      if (!parse_status(name)) bad_input("a record has the unknown status '{:.40}'", name);
      trial.verdict = {*parse_status(name), text_in(member(record, "message"))};
    }
    trial.samples_ns = numbers_in(member(record, "samples_ns"));
    for (const auto& [name, value] : member(record, "resources").items())
      trial.resources[name] = number_in(value);
    trial.compile_seconds = number_in(member(record, "compile_seconds"));
    trial.verify_seconds = number_in(member(record, "verify_seconds"));
    trial.timing_seconds = number_in(member(record, "timing_seconds"));
    trial.unix_time = number_in(member(record, "unix_time"));
    recording->subject.target = text_in(member(record, "target"));
    if (const double threads = number_in(member(record, "threads")); threads >= 1 && threads <= INT_MAX)
      recording->subject.threads = static_cast<int>(threads);
    settle(trial, number_in(member(record, "time_ns")), Status::Crash);
  }

  std::vector<Recording> own_;
  std::map<std::string, std::size_t> places_;  // in own_, by key
  Recording foreign_;
  bool is_cache_ = false;
  bool has_times_ = false;
  std::vector<double> t4_units_;
};

std::string dump_log_json(const nlohmann::ordered_json& value) { return json_text(value); }

std::string utc_timestamp(double unix_time) {
  const auto seconds = static_cast<std::time_t>(std::abs(unix_time) < 1e11 ? unix_time : 0);
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::string text(32, '\0');
  text.resize(std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S+00:00", &parts));
  return text;
}

nlohmann::ordered_json t4_result(const Trial& trial, const Recording& recording) {
  const std::vector<Objective>& objectives = recording.objectives;
  const auto milliseconds = [](double seconds) { return std::isfinite(seconds) ? seconds * 1e3 : 0; };
  std::vector<double> runtimes = trial.samples_ns;
  for (double& runtime : runtimes) runtime /= kMillisecondNs;
  auto measurements = nlohmann::ordered_json::array();
  if (trial.ok())
    measurements.push_back({{"name", "time"}, {"value", trial.time_ns / kMillisecondNs}, {"unit", "ms"}});
  for (const auto& [name, value] : trial.resources) {
    const auto objective = std::ranges::find(objectives, name, &Objective::name);
    measurements.push_back(
        {{"name", name}, {"value", value}, {"unit", objective == objectives.end() ? "" : objective->unit}});
  }
  std::vector<std::string> names;
  std::ranges::transform(objectives, std::back_inserter(names), &Objective::name);
  if (names.empty()) names.emplace_back("time");
  return {{"timestamp", utc_timestamp(trial.unix_time)},
          {"configuration", config_to_json(trial.config)},
          {"times",
           {{"compilation_time", milliseconds(trial.compile_seconds)},
            {"compilation", milliseconds(trial.compile_seconds)},
            {"validation", milliseconds(trial.verify_seconds)},
            {"framework", milliseconds(recording.framework_seconds)},
            {"search_algorithm", milliseconds(recording.strategy_seconds)},
            {"runtimes", runtimes}}},
          {"invalidity",
           std::ranges::find(kInvalidities, trial.verdict.status, &std::pair<Status, std::string_view>::first)
               ->second},
          {"correctness", trial.ok() ? 1 : 0},
          {"measurements", measurements},
          {"objectives", names},
          {"default", trial.is_default}};
}

}  // namespace

std::vector<Recording> parse_json_log(std::string_view text, const std::string& source_name) {
  JsonLogReader reader;
  std::size_t count = 0;
  const auto naming_source = [&](const auto& work) {
    try {
      return work();
    } catch (const Error& error) {
      bad_input("{}: {}", source_name, error.what());
    }
  };
  const nlohmann::json documents =
      stream_json_records(text, source_name, [&](const std::string& section, const nlohmann::json& record) {
        limit_trials(++count, source_name);
        naming_source([&] { reader.take(section, record); });
      });
  return naming_source([&] { return reader.finish(documents); });
}

std::string format_json_record(const Subject& subject, const Trial& trial) {
  return dump_log_json({{"op_name", subject.name},
                        {"op_key", subject.key},
                        {"target", subject.target},
                        {"threads", subject.threads},
                        {"stage", phase_name(trial.phase)},
                        {"config", config_to_json(trial.config)},
                        {"default", trial.is_default},
                        {"status", status_name(trial.verdict.status)},
                        {"time_ns", trial.time_ns},
                        {"samples_ns", trial.samples_ns},
                        {"message", trial.verdict.message},
                        {"resources", trial.resources},
                        {"compile_seconds", trial.compile_seconds},
                        {"verify_seconds", trial.verify_seconds},
                        {"timing_seconds", trial.timing_seconds},
                        {"unix_time", trial.unix_time}});
}

std::string format_t4(const Recording& recording) {
  const Subject& subject = recording.subject;
  std::string text = fmt::format("{{\"schema_version\":\"1.0.0\",\"metadata\":{},\"results\":[",
                                 dump_log_json({{"timeunit", "milliseconds"},
                                                {"name", subject.name},
                                                {"key", subject.key},
                                                {"target", subject.target}}));
  const char* separator = "\n";
  for (const Trial& trial : distinct_trials(recording.trials))
    text += std::exchange(separator, ",\n") + dump_log_json(t4_result(trial, recording));
  return text + "\n]}\n";
}

}  // namespace autotune::tuner
