#include "runtime/store/manifest_json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/store/manifest.h"
#include "runtime/text/quoting.h"

namespace autotune {
namespace {

using Json = nlohmann::json;

// The checksum covers the exact text of the body, so checking it needs no canonical form.
constexpr std::string_view kBodyStart = "\",\"manifest\":";
constexpr std::string_view kBodyEnd = "}\n";

std::string json_line(const Json& json) { return json_text(json); }

void require_that(bool holds, std::string_view otherwise) {
  if (!holds) fail(ErrorKind::WorkFailed, "{}", otherwise);
}

// Runs a reader, and gives all its failures one kind.
template <typename Read>
auto read_checked(std::string_view what, std::string_view text, Read read) {
  constexpr int kMostDepth = 200;
  const auto limit_depth = [](int depth, Json::parse_event_t, Json&) {
    require_that(depth < kMostDepth, "it is nested too deeply");
    return true;
  };
  try {
    return read(Json::parse(text, limit_depth));
  } catch (const Json::exception& error) {
    fail(ErrorKind::WorkFailed, "the {} is damaged: {}", what, error.what());
  } catch (const Error& error) {
    fail(ErrorKind::WorkFailed, "the {} is damaged: {}", what, error.what());
  }
}

Json shape_to_json(const Shape& shape) {
  Json sizes = Json::array();
  for (const Size& size : shape) sizes.push_back(size.constant() ? Json(*size.constant()) : Json(size.str()));
  return sizes;
}

Shape shape_from_json(const Json& sizes, std::span<const Symbol> symbols) {
  Shape shape;
  for (const Json& size : sizes) {
    shape.push_back(size.is_string() ? Size::parse(size.get<std::string>(), symbols)
                                     : Size(size.get<std::int64_t>()));
  }
  return shape;
}

Json tensors_to_json(const std::vector<TensorSpec>& specs) {
  Json tensors = Json::array();
  for (const TensorSpec& spec : specs) {
    Json& tensor = tensors.emplace_back();
    tensor["name"] = spec.name;
    tensor["dtype"] = dtype_name(spec.dtype);
    tensor["shape"] = shape_to_json(spec.shape);
    tensor["strides"] = shape_to_json(spec.strides);
    if (spec.constant) tensor["constant"] = true;
    if (spec.on_host) tensor["on_host"] = true;
    if (spec.into) tensor["into"] = *spec.into;
  }
  return tensors;
}

std::vector<TensorSpec> tensors_from_json(const Json& tensors, const Signature& so_far) {
  std::vector<TensorSpec> specs;
  for (const Json& tensor : tensors) {
    const auto dtype = parse_dtype(tensor.at("dtype").get<std::string>());
    require_that(dtype.has_value(), "a dtype is unknown");
    TensorSpec spec{tensor.at("name"), *dtype, shape_from_json(tensor.at("shape"), so_far.symbols),
                    shape_from_json(tensor.at("strides"), so_far.symbols), tensor.value("constant", false)};
    spec.on_host = tensor.value("on_host", false);
    require_that(spec.shape.size() == spec.strides.size(), "a shape and its strides differ in rank");
    if (tensor.contains("into")) {
      spec.into = tensor.at("into").get<int>();
      require_that(*spec.into >= 0 && *spec.into < std::ssize(so_far.inputs), "an output goes into no input");
    }
    specs.push_back(std::move(spec));
  }
  return specs;
}

Json signature_to_json(const Signature& signature) {
  Json json;
  json["symbols"] = Json::array();
  for (const Symbol& symbol : signature.symbols) {
    json["symbols"].push_back({{"name", symbol.name}, {"min", symbol.min}, {"max", symbol.max}});
  }
  json["inputs"] = tensors_to_json(signature.inputs);
  json["outputs"] = tensors_to_json(signature.outputs);
  return json;
}

Signature signature_from_json(const Json& json) {
  Signature signature;
  for (const Json& symbol : json.at("symbols")) {
    signature.symbols.push_back({symbol.at("name"), symbol.at("min"), symbol.at("max")});
    require_that(signature.symbols.back().min <= signature.symbols.back().max, "a symbol's range is empty");
  }
  signature.inputs = tensors_from_json(json.at("inputs"), signature);
  signature.outputs = tensors_from_json(json.at("outputs"), signature);
  return signature;
}

// Ids and checksums become parts of paths.
std::string hash_from_json(const Json& json) {
  std::string text = json;
  require_that(is_hash(text), "an id or a checksum is malformed");
  return text;
}

Json bucket_to_json(const Bucket& bucket) {
  const auto finite = [](double time) { return std::isfinite(time) ? time : 0.0; };
  Json json;
  json["low"] = bucket.low;
  json["high"] = bucket.high;
  json["tuned_at"] = bucket.tuned_at;
  json["provisional"] = bucket.provisional;
  json["details"] = Json::parse(bucket.details);
  for (const RankedKernel& kernel : bucket.ranking) {
    Json& entry = json["ranking"].emplace_back();
    entry["checksum"] = kernel.checksum;
    entry["config"] = Json::parse(kernel.config);
    entry["time_ns"] = finite(kernel.time_ns);
    entry["interval_ns"] = Json::array({finite(kernel.low_ns), finite(kernel.high_ns)});
  }
  return json;
}

Bucket bucket_from_json(const Json& json, std::size_t symbol_count) {
  const auto sizes = [&](const char* key) {
    auto values = json.at(key).get<std::vector<std::int64_t>>();
    require_that(values.size() == symbol_count, "a bucket does not have one size for each symbol");
    return values;
  };
  Bucket bucket{sizes("low"), sizes("high"), sizes("tuned_at")};
  bucket.provisional = json.at("provisional");
  bucket.details = json_line(json.at("details"));
  for (const Json& entry : json.at("ranking")) {
    bucket.ranking.push_back({hash_from_json(entry.at("checksum")), json_line(entry.at("config")),
                              entry.at("time_ns"), entry.at("interval_ns").at(0),
                              entry.at("interval_ns").at(1)});
  }
  require_that(!bucket.ranking.empty(), "a bucket has no kernel");
  return bucket;
}

Manifest manifest_from_json(const Json& json) {
  Manifest manifest;
  const Json& op = json.at("op");
  manifest.op = {hash_from_json(op.at("id")), op.at("name"), signature_from_json(op.at("signature")),
                 op.at("source")};
  for (const Json& value : op.at("values")) manifest.op.values.push_back(hash_from_json(value));
  require_that(manifest.op.values.size() <= manifest.op.signature.inputs.size(), "it has too many values");
  const Json& build = json.at("build");
  manifest.build = {hash_from_json(build.at("id")),
                    build.at("device"),
                    build.at("target"),
                    build.at("architecture"),
                    build.at("features").get<std::vector<std::string>>(),
                    build.at("model"),
                    build.at("threads")};
  for (const Json& piece : build.value("pieces", Json::array()))
    manifest.build.pieces.push_back(hash_from_json(piece));
  require_that(manifest.build.threads > 0, "its thread count is not positive");
  for (const Json& bucket : json.at("buckets")) {
    manifest.buckets.push_back(bucket_from_json(bucket, manifest.op.signature.symbols.size()));
  }
  require_that(!manifest.buckets.empty(), "it has no bucket");
  manifest.updated = json.at("updated");
  return manifest;
}

}  // namespace

std::string write_signature(const Signature& signature) { return json_line(signature_to_json(signature)); }

Signature read_signature(std::string_view text) {
  return read_checked("signature", text, signature_from_json);
}

std::string canonical_config(std::string_view config) { return read_checked("config", config, json_line); }

KnobValues integer_knobs(std::string_view config) {
  return read_checked("config", config, [](const Json& json) {
    KnobValues knobs;
    for (const auto& [name, value] : json.get_ref<const Json::object_t&>()) {
      if (value.is_number_integer()) knobs[name] = value;
      if (value.is_boolean()) knobs[name] = value.get<bool>() ? 1 : 0;
    }
    return knobs;
  });
}

std::string write_manifest(const Manifest& manifest) {
  const StoredOp& op = manifest.op;
  const StoredBuild& build = manifest.build;
  Json json;
  json["op"] = {{"id", op.id},
                {"name", op.name},
                {"signature", signature_to_json(op.signature)},
                {"source", op.source},
                {"values", op.values}};
  json["build"] = {{"id", build.id},
                   {"device", build.device},
                   {"target", build.target},
                   {"architecture", build.architecture},
                   {"features", build.features},
                   {"model", build.model},
                   {"threads", build.threads}};
  if (build.is_plan()) json["build"]["pieces"] = build.pieces;
  for (const Bucket& bucket : manifest.buckets) json["buckets"].push_back(bucket_to_json(bucket));
  json["updated"] = manifest.updated;
  const std::string body = json_line(json);
  const std::string format = fmt::format(R"({{"format":{},"checksum":")", kManifestFormat);
  return fmt::format("{}{}{}{}{}", format, Hasher().add(format).add(body).hex(), kBodyStart, body, kBodyEnd);
}

Manifest read_manifest(std::string_view text) {
  constexpr std::string_view kFormatKey = R"({"format":)";
  constexpr std::size_t kHashDigits = 32;
  const std::size_t body_key = text.find(kBodyStart);
  require_that(text.starts_with(kFormatKey) && text.ends_with(kBodyEnd) &&
                   body_key != std::string_view::npos && body_key > kFormatKey.size() + kHashDigits,
               "the manifest is damaged: it is cut short or is not a manifest");
  const std::string_view format = text.substr(0, body_key - kHashDigits);
  std::string_view body = text.substr(body_key + kBodyStart.size());
  body.remove_suffix(kBodyEnd.size());
  // The checksum comes first, so that a flipped bit is never taken for a later format.
  require_that(text.substr(format.size(), kHashDigits) == Hasher().add(format).add(body).hex(),
               "the manifest is damaged: its checksum does not match");
  const long number = std::strtol(std::string(format.substr(kFormatKey.size())).c_str(), nullptr, 10);
  if (number > kManifestFormat) {
    fail(ErrorKind::Unavailable,
         "the manifest has format {}, and this release reads up to {}: upgrade autotune", number,
         kManifestFormat);
  }
  return read_checked("manifest", body, manifest_from_json);
}

}  // namespace autotune
