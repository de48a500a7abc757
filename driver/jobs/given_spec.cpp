// The spec by which given sources are searched.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "driver/jobs/given_sources.h"
#include "driver/spec/source_files.h"
#include "driver/spec/spec.h"
#include "driver/spec/starting_spec.h"
#include "runtime/system/files.h"

namespace autotune::driver {
namespace {

using Json = nlohmann::ordered_json;

// A candidate may name a size too, which all must then share.
void add_candidates(Json& spec, std::span<const tuner::Config> candidates) {
  Json configs = Json::array();
  for (const tuner::Config& candidate : candidates) {
    Json& config = configs.emplace_back(Json::object());
    for (const auto& [name, value] : candidate) {
      const Json given = tuner::value_to_json(value);
      const auto differs = [&, &key = name, &own = value](const tuner::Config& other) {
        return !other.contains(key) || other.at(key) != own;
      };
      if (spec["args"].contains(name) && std::ranges::any_of(candidates, differs))
        bad_input("the candidates differ in {}, which is an argument", name);
      if (spec["args"].contains(name)) spec["args"].erase(name);
      config[name] = given;
    }
  }
  spec["configs"] = std::move(configs);
}

// As compile_given() defines them, for those that the sources read.
void add_config_macros(Json& spec, const GivenSources& given) {
  std::map<std::string, int> uses;
  for (const std::string* path : {&given.tiling_header, &given.host, &given.kernel})
    uses.merge(scan_source(try_read_file(*path).value_or("")).uses);
  const KernelSpec read = read_kernel_spec(spec);
  std::vector<std::string> options = read.options, pairs;
  for (const tuner::Knob& knob : read.knobs) {
    if (uses.contains("AUTOTUNE_CONFIG_" + knob.name))
      options.push_back(fmt::format("-DAUTOTUNE_CONFIG_{0}=${{{0}}}", knob.name));
    pairs.push_back(fmt::format(R"(\"{0}\":${{{0}}})", knob.name));
  }
  if (uses.contains("AUTOTUNE_CONFIG"))
    options.push_back(fmt::format(R"(-DAUTOTUNE_CONFIG="{{{}}}")", fmt::join(pairs, ",")));
  spec["kernel"]["options"] = options;
}

}  // namespace

Json spec_for_given(const GivenSources& given, Json spec, std::span<const tuner::Config> candidates,
                    const Settings& settings) {
  if (!spec.is_null() && (!spec.is_object() || (spec.contains("kernel") && !spec["kernel"].is_object()) ||
                          (spec.contains("tiling") && !spec["tiling"].is_object())))
    bad_input("--spec must name a kernel spec");
  const auto whole = [](const std::string& path) { return join_path(working_folder(), path); };
  Settings reading = settings;
  reading.compile_options.push_back("-I" + parent_folder(whole(given.tiling_header)));
  Json draft = starting_spec(whole(given.kernel),
                             {spec.contains("kernel") ? spec["kernel"].value("entry", "") : ""}, reading);
  if (spec.is_null()) {
    settings.note("with no --spec, the sizes of the tensors are guesses");
    spec = draft;
    spec["kernel"].erase("options");
    spec["knobs"] = Json::object();
  }
  spec["kernel"].update({{"source", whole(given.kernel)}, {"entry", draft["kernel"]["entry"]}});
  if (!given.name.empty()) spec["name"] = given.name;
  if (draft.contains("tiling") && !spec["tiling"].contains("struct"))
    spec["tiling"]["struct"] = draft["tiling"]["struct"];
  if (spec.contains("tiling")) {
    Json& tiling = spec["tiling"];
    tiling["header"] = whole(given.tiling_header);
    if (tiling["host"].is_string()) tiling["host"] = {{"entry", tiling["host"]}};
    tiling["host"]["source"] = whole(given.host);
  }
  if (!candidates.empty()) add_candidates(spec, candidates);
  add_config_macros(spec, given);
  return spec;
}

}  // namespace autotune::driver
