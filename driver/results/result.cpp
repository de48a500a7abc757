#include "driver/results/result.h"

#include <nlohmann/json.hpp>

#include "codegen/graph/names.h"
#include "runtime/base/error.h"
#include "runtime/text/quoting.h"

namespace autotune::driver {
namespace {

nlohmann::ordered_json failures_json(const tuner::FailureCounts& failed) {
  return {{"compile", failed.compile},
          {"crash", failed.crash},
          {"timeout", failed.timeout},
          {"wrong", failed.wrong}};
}

// Later releases may add fields or drop them, so each has a default.
void read_details(const nlohmann::json& details, TuneResult& result) {
  const auto part = [&](const char* name) { return details.value(name, nlohmann::json::object()); };
  result.key = details.value("key", "");
  result.reference = details.value("reference", "");
  result.explanation = details.value("explanation", "");
  result.trials = details.value("trials", 0);
  result.seconds = details.value("seconds", 0.0);
  const nlohmann::json failed = part("failed");
  result.failed = {failed.value("compile", 0), failed.value("crash", 0), failed.value("timeout", 0),
                   failed.value("wrong", 0)};
  result.effort = effort_from_json(part("effort"));
  result.default_config = tuner::config_from_json(part("default_config"));
  if (part("default_ns").is_number()) result.default_ns = details["default_ns"];
  if (details.contains("pieces")) result.model = read_summary(details);
}

}  // namespace

std::string write_details(const TuneResult& result) {
  nlohmann::ordered_json details{{"key", result.key},
                                 {"reference", result.reference},
                                 {"trials", result.trials},
                                 {"seconds", result.seconds},
                                 {"failed", failures_json(result.failed)},
                                 {"effort", effort_to_json(result.effort)},
                                 {"default_config", tuner::config_to_json(result.default_config)},
                                 {"default_ns", result.default_ns},
                                 {"explanation", result.explanation}};
  if (result.model) write_summary(*result.model, details);
  return json_text(details);
}

std::string config_text_for_manifest(const tuner::Config& config) {
  return json_text(tuner::config_to_json(config));
}

TuneResult read_result(const Store& store, const Manifest& manifest, const Bucket& bucket) {
  TuneResult result{.name = codegen::snake_case_identifier(manifest.op.name),
                    .op_id = manifest.op.id,
                    .build_id = manifest.build.id,
                    .target = manifest.build.target,
                    .threads = manifest.build.threads,
                    .cached = true,
                    .provisional = bucket.provisional};
  for (std::size_t i = 0; i < bucket.tuned_at.size(); ++i) {
    result.sizes[manifest.op.signature.symbols.at(i).name] = bucket.tuned_at[i];
  }
  try {
    read_details(nlohmann::json::parse(bucket.details), result);
    for (const RankedKernel& kernel : bucket.ranking) {
      const tuner::Config config = tuner::config_from_json(nlohmann::json::parse(kernel.config));
      result.top.push_back({config, config == result.default_config, kernel.time_ns, kernel.low_ns,
                            kernel.high_ns, store.library_path(manifest, kernel)});
    }
  } catch (const nlohmann::json::exception& error) {
    fail(ErrorKind::WorkFailed, "the manifest of {} is damaged: {}", result.name, error.what());
  }
  return result;
}

nlohmann::ordered_json to_json(const TuneResult& result) {
  nlohmann::ordered_json top = nlohmann::ordered_json::array();
  for (const RankedResult& ranked : result.top) {
    top.push_back({{"rank", top.size() + 1},
                   {"config", tuner::config_to_json(ranked.config)},
                   {"time_ns", ranked.time_ns},
                   {"interval_ns", {ranked.low_ns, ranked.high_ns}},
                   {"default", ranked.is_default},
                   {"library", ranked.library}});
    if (!ranked.folder.empty()) top.back()["folder"] = ranked.folder;
  }
  nlohmann::ordered_json line = {{"name", result.name},
                                 {"key", result.key},
                                 {"op_id", result.op_id},
                                 {"build_id", result.build_id},
                                 {"target", result.target},
                                 {"threads", result.threads},
                                 {"dims", result.sizes},
                                 {"cached", result.cached},
                                 {"provisional", result.provisional},
                                 {"trials", result.trials},
                                 {"seconds", result.seconds},
                                 {"failed", failures_json(result.failed)},
                                 {"default_ns", result.default_ns},
                                 {"best_ns", result.top.front().time_ns},
                                 {"top", top}};
  if (result.model) write_summary(*result.model, line);
  if (!result.explanation.empty()) line["explanation"] = result.explanation;
  if (!result.reference.empty()) line["reference"] = result.reference;
  return line;
}

}  // namespace autotune::driver
