#include "driver/cli/config_file.h"

#include <nlohmann/json.hpp>
#include <optional>

#include "driver/jobs/op_problem.h"
#include "driver/results/commit.h"
#include "runtime/base/error.h"
#include "runtime/text/json.h"
#include "runtime/text/quoting.h"

namespace autotune::cli {
namespace {

struct Provenance {
  std::string op_id;
  std::string target;
  std::string key;
  std::optional<driver::Effort> effort;
};

// One that is damaged matches nothing.
Provenance read_provenance(const std::string& text) {
  try {
    const auto json = parse_shallow_json(text).value_or(nullptr);
    Provenance read{json.value("op_id", ""), json.value("target", ""), json.value("key", "")};
    if (json.contains("effort")) read.effort = driver::effort_from_json(json["effort"]);
    return read;
  } catch (const nlohmann::json::exception&) {
    return {};
  }
}

nlohmann::ordered_json provenance_json(const std::string& op_id, const std::string& target,
                                       const std::string& key) {
  return {{"op_id", op_id}, {"target", target}, {"key", key}};
}

// Empty if the config is right, or if this machine cannot tell.
std::string why_config_is_wrong(driver::Builder& builder, const SymbolValues& sizes,
                                const driver::ConfigChoice& choice) {
  const tuner::Config config = driver::choose_kernel(builder, sizes, choice).kernel.config;
  if (!driver::runs_here(builder.target())) return "";
  driver::OpProblem problem(builder, sizes);
  const tuner::Build build = problem.compile({&config, 1}, tuner::BuildMode::Frozen).front();
  const tuner::Verdict verdict = build.verdict.ok() ? problem.verify({build.id, config}) : build.verdict;
  if (verdict.ok()) return "";
  return fmt::format("has a config that fails for this op ({}: {})", tuner::status_name(verdict.status),
                     verdict.message.substr(0, verdict.message.find('\n')));
}

std::string why_search_is_needed(const tuner::ConfigFile& file, driver::Builder& builder,
                                 const driver::TuneOptions& options) {
  const driver::Op::Info& op = builder.op().info();
  const driver::SizeBucket bucket = driver::plan_buckets(op.signature, options.dims).back();
  if (!file.tuned_for.empty()) {
    const Provenance provenance = read_provenance(file.tuned_for);
    if (provenance.op_id != op.id) return "was tuned for another op, or other sources";
    if (provenance.key != driver::bucket_key(builder, bucket))
      return "was tuned for other sizes, options or hardware, or by another release";
    if (provenance.effort && shortfall(*provenance.effort, 0, builder.op(), builder.settings(), options) ==
                                 driver::Shortfall::Trials)
      return "is from a shorter search, or one with another strategy or seed";
    if (file.line.ok()) return "";
  }
  return why_config_is_wrong(builder, bucket.sizes, choice_in(file));
}

}  // namespace

std::string tuned_for(const driver::TuneResult& result) {
  nlohmann::ordered_json json = provenance_json(result.op_id, result.target, result.key);
  json["effort"] = driver::effort_to_json(result.effort);
  return json.dump();
}

std::string tuned_for(const tuner::Subject& subject) {
  if (subject.op_id.empty()) return "";
  return json_text(
      provenance_json(subject.op_id, subject.target.substr(0, subject.target.find(" on ")), subject.key));
}

driver::ConfigChoice choice_in(const tuner::ConfigFile& file) {
  driver::ConfigChoice choice{.kind = driver::ConfigChoice::Kind::Default};
  for (const auto& [name, value] : tuner::parse_config_text(file.line.config))
    choice.overrides[name] = tuner::to_text(value);
  return choice;
}

void require_tuned_for(const tuner::ConfigFile& file, const std::string& path, const driver::Workload& op,
                       const driver::Settings& settings) {
  if (file.tuned_for.empty()) return;
  const Provenance provenance = read_provenance(file.tuned_for);
  const bool is_same_op = provenance.op_id == op.info().id;
  if (is_same_op && provenance.target == driver::Builder(op.whole(), settings).target().name) return;
  bad_input(
      "{} was tuned for {}: add --search to tune this one, or delete the file's line `# tuned for` to build "
      "its config all the same",
      path, is_same_op ? "another target" : "another op, or other sources");
}

bool stands_for_search(const tuner::ConfigFile& file, const std::string& path, const driver::Workload& op,
                       const driver::Settings& settings, const driver::TuneOptions& options) {
  if (!file.is_final) return false;
  driver::Builder builder(op.whole(), settings);
  const std::string why = why_search_is_needed(file, builder, options);
  if (!why.empty()) settings.note(fmt::format("{} {}, so it is written anew", path, why));
  return why.empty();
}

}  // namespace autotune::cli
