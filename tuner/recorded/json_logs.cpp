#include "tuner/recorded/json_logs.h"

#include <algorithm>
#include <climits>
#include <ctime>
#include <nlohmann/json.hpp>
#include <numeric>

#include "runtime/base/error.h"
#include "tuner/recorded/json_records.h"

namespace autotune::tuner {
namespace {

constexpr double kKernelTunerFailure = 1e20;  // what its early releases wrote for a failed config
constexpr double kMillisecondNs = 1e6;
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

std::string lower_text_in(const nlohmann::json& value) {
  std::string text = text_in(value);
  std::erase(text, ' ');
  for (char& c : text) c = std::tolower(static_cast<unsigned char>(c));
  return text;
}

double unit_ns(const nlohmann::json& unit) {
  const std::string name = lower_text_in(unit);
  if (name.empty() || name == "ms" || name.starts_with("mil"))
    return kMillisecondNs;  // T4 spells it "miliseconds"
  if (name == "us" || name == "µs" || name.starts_with("micro")) return 1e3;
  if (name == "ns" || name.starts_with("nano")) return 1;
  if (name == "s" || name.starts_with("sec")) return 1e9;
  bad_input("unknown unit of time '{}'", name);
}

void settle(Trial& trial, double time, Status status_if_none) {
  if (trial.verdict.ok() && !(time > 0 && time < kKernelTunerFailure)) trial.verdict.status = status_if_none;
  trial.time_ns = trial.verdict.ok() ? time : NAN;
}

class JsonLogReader {
 public:
  void take(const std::string& section, const nlohmann::json& record) {
    if (section == "cache") return take_cache_entry(record);
    if (record.contains("configuration")) return take_t4_result(record);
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
      finish_t4(member(head, "metadata"));
    }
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
    for (Trial& trial : foreign_.trials)
      std::erase_if(trial.config, [&](const auto& entry) { return !declared.contains(entry.first); });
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
    const nlohmann::json& times = member(record, "times");
    trial.compile_seconds =
        number_in(member(times, times.contains("compilation") ? "compilation" : "compilation_time"));
    trial.samples_ns = numbers_in(member(times, "runtimes"));
    double time = mean_of(trial.samples_ns);
    double unit = NAN;
    for (const auto& measurement : member(record, "measurements")) {
      if (lower_text_in(member(measurement, "name")) != "time") continue;
      const nlohmann::json& value = member(measurement, "value");
      time = value.is_array() ? mean_of(numbers_in(value)) : number_in(value);
      if (!text_in(member(measurement, "unit")).empty()) unit = unit_ns(measurement["unit"]);
    }
    settle(trial, time, Status::Crash);
    t4_units_.push_back(unit);
  }

  void finish_t4(const nlohmann::json& metadata) {
    foreign_.subject = {.name = text_in(member(metadata, "name")),
                        .key = text_in(member(metadata, "key")),
                        .target = text_in(member(metadata, "target"))};
    const double unit = unit_ns(member(metadata, "timeunit"));
    for (std::size_t i = 0; i < foreign_.trials.size(); ++i) {
      foreign_.trials[i].time_ns *= std::isnan(t4_units_[i]) ? unit : t4_units_[i];
      for (double& sample : foreign_.trials[i].samples_ns) sample *= unit;
      foreign_.trials[i].compile_seconds *= unit * 1e-9;
    }
  }

  void take_own_record(const nlohmann::json& record) {
    if (!record.contains("config")) bad_input("a record has neither \"config\" nor \"configuration\"");
    const std::string key = text_in(member(record, "op_key"));
    auto recording =
        std::ranges::find_if(own_, [&](const Recording& other) { return other.subject.key == key; });
    if (recording == own_.end())
      recording = own_.insert(own_.end(), {{.name = text_in(member(record, "op_name")), .key = key}});
    Trial& trial = recording->trials.emplace_back();
    const nlohmann::json& config =
        record["config"];  // the view's column, as sqlite3 -json prints it, is a string
    trial.config = config_from_json(
        config.is_string() ? nlohmann::json::parse(text_in(config), nullptr, false) : config);
    trial.stage =
        lower_text_in(member(record, "stage")) == stage_name(Stage::Final) ? Stage::Final : Stage::Search;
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
  Recording foreign_;
  bool is_cache_ = false;
  bool has_times_ = false;
  std::vector<double> t4_units_;
};

std::string dump_log_json(const nlohmann::ordered_json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string utc_timestamp(double unix_time) {
  const auto seconds = static_cast<std::time_t>(std::abs(unix_time) < 1e11 ? unix_time : 0);
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::string text(32, '\0');
  text.resize(std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S+00:00", &parts));
  return text;
}

nlohmann::ordered_json t4_result(const Trial& trial) {
  const auto milliseconds = [](double seconds) { return std::isfinite(seconds) ? seconds * 1e3 : 0; };
  std::vector<double> runtimes = trial.samples_ns;
  for (double& runtime : runtimes) runtime /= kMillisecondNs;
  auto measurements = nlohmann::ordered_json::array();
  if (trial.ok())
    measurements.push_back({{"name", "time"}, {"value", trial.time_ns / kMillisecondNs}, {"unit", "ms"}});
  for (const auto& [name, value] : trial.resources)
    measurements.push_back({{"name", name}, {"value", value}, {"unit", ""}});
  return {{"timestamp", utc_timestamp(trial.unix_time)},
          {"configuration", config_to_json(trial.config)},
          {"times",
           {{"compilation_time", milliseconds(trial.compile_seconds)},
            {"compilation", milliseconds(trial.compile_seconds)},
            {"validation", milliseconds(trial.verify_seconds)},
            {"runtimes", runtimes}}},
          {"invalidity",
           std::ranges::find(kInvalidities, trial.verdict.status, &std::pair<Status, std::string_view>::first)
               ->second},
          {"correctness", trial.ok() ? 1 : 0},
          {"measurements", measurements},
          {"objectives", {"time"}},
          {"default", trial.is_default}};
}

}  // namespace

std::vector<Recording> parse_json_log(std::string_view text, const std::string& source_name) {
  JsonLogReader reader;
  const auto naming_source = [&](const auto& work) {
    try {
      return work();
    } catch (const Error& error) {
      bad_input("{}: {}", source_name, error.what());
    }
  };
  const nlohmann::json documents =
      stream_json_records(text, source_name, [&](const std::string& section, const nlohmann::json& record) {
        naming_source([&] { reader.take(section, record); });
      });
  return naming_source([&] { return reader.finish(documents); });
}

std::string format_json_record(const Subject& subject, const Trial& trial) {
  return dump_log_json({{"op_name", subject.name},
                        {"op_key", subject.key},
                        {"target", subject.target},
                        {"threads", subject.threads},
                        {"stage", stage_name(trial.stage)},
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
    text += std::exchange(separator, ",\n") + dump_log_json(t4_result(trial));
  return text + "\n]}\n";
}

}  // namespace autotune::tuner
