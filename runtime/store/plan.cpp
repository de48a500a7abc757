#include "runtime/store/plan.h"

#include <nlohmann/json.hpp>

#include "runtime/base/error.h"
#include "runtime/text/quoting.h"

namespace autotune {
namespace {

using Json = nlohmann::json;

constexpr int kPlanFormat = 2;

Plan plan_from_json(const Json& json) {
  if (json.at("format").get<int>() > kPlanFormat) fail(ErrorKind::WorkFailed, "it is from a later release");
  Plan plan{.builds = json.at("builds"), .refusal = json.value("refusal", "")};
  for (const Json& symbol : json.at("symbols"))
    plan.symbols.push_back({symbol.at("name"), symbol.at("min"), symbol.at("max")});
  for (const Json& bytes : json.at("buffer_bytes"))
    plan.buffer_bytes.push_back(Size::parse(bytes.get<std::string>(), plan.symbols));
  for (const Json& step : json.at("steps"))
    plan.steps.push_back({step.at("op"), step.at("symbols"), step.at("inputs"), step.at("outputs")});
  for (const Json& view : json.value("views", Json::array()))
    plan.views.push_back(
        {view.at("place"), Size::parse(view.at("offset_bytes").get<std::string>(), plan.symbols)});
  for (const Json& cache : json.value("caches", Json::array())) {
    plan.caches.push_back(
        {cache.at("input"), cache.at("output"), cache.at("axis"), cache.at("spare"), cache.at("copy_step")});
  }
  return plan;
}

}  // namespace

std::string write_plan(const Plan& plan) {
  Json json;
  json["format"] = kPlanFormat;
  json["builds"] = plan.builds;
  json["symbols"] = json["buffer_bytes"] = json["steps"] = json["views"] = json["caches"] = Json::array();
  for (const Symbol& symbol : plan.symbols)
    json["symbols"].push_back({{"name", symbol.name}, {"min", symbol.min}, {"max", symbol.max}});
  for (const Size& bytes : plan.buffer_bytes) json["buffer_bytes"].push_back(bytes.str());
  for (const PlanStep& step : plan.steps) {
    json["steps"].push_back(
        {{"op", step.op}, {"symbols", step.symbols}, {"inputs", step.inputs}, {"outputs", step.outputs}});
  }
  for (const PlanView& view : plan.views)
    json["views"].push_back({{"place", view.place}, {"offset_bytes", view.offset_bytes.str()}});
  for (const PlanCache& cache : plan.caches) {
    json["caches"].push_back({{"input", cache.input},
                              {"output", cache.output},
                              {"axis", cache.axis},
                              {"spare", cache.spare},
                              {"copy_step", cache.copy_step}});
  }
  if (!plan.refusal.empty()) json["refusal"] = plan.refusal;
  return json_text(json) + "\n";
}

Plan read_plan(std::string_view text) {
  try {
    return plan_from_json(Json::parse(text));
  } catch (const Json::exception& error) {
    fail(ErrorKind::WorkFailed, "the model's plan is damaged: {}", error.what());
  } catch (const Error& error) {
    fail(ErrorKind::WorkFailed, "the model's plan cannot be read: {}", error.what());
  }
}

}  // namespace autotune
