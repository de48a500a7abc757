#include "driver/results/choose_kernel.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <random>

#include "driver/core/buckets.h"
#include "driver/measure/verifier.h"
#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/load/abi_check.h"
#include "runtime/store/siblings.h"
#include "runtime/store/usage.h"
#include "runtime/system/files.h"
#include "runtime/text/words.h"
#include "tuner/recorded/text_log.h"

namespace autotune::driver {
namespace {

bool read_numbered(std::string_view word, std::string_view prefix, std::uint64_t& number) {
  const auto read =
      word.starts_with(prefix) ? parse_number<std::uint64_t>(word.substr(prefix.size())) : std::nullopt;
  number = read.value_or(0);
  return read.has_value();
}

tuner::Config random_config(const tuner::Space& space, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  for (int attempt = 0; attempt < 100000; ++attempt) {
    tuner::Point point;
    for (const tuner::Knob& knob : space.knobs()) point.push_back(random() % knob.values.size());
    if (space.allows(point)) return space.config(point);
  }
  fail(ErrorKind::WorkFailed, "found no config that meets the constraints");
}

void override_knob(const tuner::Space& space, const std::string& name, const std::string& text,
                   tuner::Config& config) {
  const auto knob = std::ranges::find(space.knobs(), name, &tuner::Knob::name);
  std::vector<std::string> offered;
  if (knob == space.knobs().end()) {
    for (const tuner::Knob& other : space.knobs()) offered.push_back(other.name);
    bad_input("the op has no knob {}; its knobs are: {}", quote_name(name), fmt::join(offered, ", "));
  }
  for (const tuner::Value& value : knob->values) {
    if (offered.emplace_back(tuner::to_text(value)) == text) {
      config[name] = value;
      return;
    }
  }
  bad_input("{} cannot be {}; its values are: {}", name, quote_name(text), fmt::join(offered, ", "));
}

std::vector<Manifest> usable_builds(const Builder& builder, const Store& store, const SymbolValues& sizes) {
  const Settings& settings = builder.settings();
  const std::string& op_id = builder.op().info().id;
  std::vector<Manifest> builds;
  if (auto exact = store.build(op_id, builder.build_id())) builds.push_back(std::move(*exact));
  // Another build would ignore the options that were asked for.
  if (!store.is_bundle() &&
      (settings.force_unknown || settings.same_bits || !settings.compile_options.empty()))
    return builds;
  const bool has_exact = !builds.empty();
  std::vector<std::string> notes;
  for (Manifest& other : store.runnable_builds(op_id, builder.target().device, settings.threads, &notes)) {
    const bool target_fits = settings.target.empty() || other.build.target == builder.target().name;
    if (target_fits && !other.build.is_plan() && other.build.id != builder.build_id())
      builds.push_back(std::move(other));
  }
  if (!has_exact) {
    for (const std::string& note : notes) settings.note(note);
  }
  if (builds.size() > 1) {
    const auto serving =
        builds.begin() + build_serving(builds, in_symbol_order(builder.op().signature(), sizes));
    std::rotate(builds.begin(), serving, serving + 1);
  }
  return builds;
}

[[noreturn]] void bundle_lacks(const Store& bundle, const Op& op) {
  fail(ErrorKind::WorkFailed, "the bundle {} has no kernel of {} that runs here", bundle.root(),
       op.info().identifier);
}

// A worker loads it later, and by then a commit or gc may have removed the store's file: so this is a copy.
std::optional<std::string> checked_library(Builder& builder, const Store& store, const Manifest& manifest,
                                           const RankedKernel& kernel, std::string& why_not) {
  std::string path = store.library_path(manifest, kernel);
  const std::optional<std::string> bytes = try_read_file(path);
  why_not = bytes && hash_text(*bytes) == kernel.checksum
                ? why_abi_is_unknown(*bytes)
                : "is damaged or missing; `autotune tune` makes it again";
  if (!why_not.empty()) return std::nullopt;
  if (store.is_bundle()) return path;
  path = builder.scratch_folder() + path.substr(path.rfind('/'));
  if (access(path.c_str(), F_OK) != 0) write_build_file(path, *bytes);
  return path;
}

// For `best`, a damaged library gives way to the next rank, as it does in the runtime.
std::optional<ChosenKernel> committed_kernel(Builder& builder, const SymbolValues& sizes,
                                             const ConfigChoice& choice) {
  const Store store(builder.settings().store);
  const Op& op = builder.op();
  const bool is_best = choice.kind == ConfigChoice::Kind::Best;
  for (const Manifest& manifest : usable_builds(builder, store, sizes)) {
    const Bucket& bucket = find_bucket(manifest.buckets, in_symbol_order(op.signature(), sizes));
    const std::uint64_t last = is_best ? bucket.ranking.size() : choice.number;
    if (last > bucket.ranking.size()) {
      fail(ErrorKind::WorkFailed, "{} has no rank {}: its committed ranking ends at {}", op.info().identifier,
           last, bucket.ranking.size());
    }
    for (std::uint64_t rank = is_best ? 1 : last; rank <= last; ++rank) {
      std::string why_not;
      if (auto library = checked_library(builder, store, manifest, bucket.ranking[rank - 1], why_not)) {
        usage::note(store, manifest);
        return ChosenKernel{.kernel = {*library, read_result(store, manifest, bucket).top[rank - 1].config},
                            .origin = fmt::format("rank:{}", rank),
                            .threads = manifest.build.threads,
                            .from_other_build = manifest.build.id != builder.build_id()};
      }
      builder.settings().note(
          fmt::format("rank {} of {} for {} {}", rank, op.info().identifier, manifest.build.target, why_not));
    }
  }
  if (store.is_bundle()) bundle_lacks(store, op);
  return std::nullopt;
}

}  // namespace

ConfigChoice parse_config_choice(std::string_view text) {
  using Kind = ConfigChoice::Kind;
  ConfigChoice choice{.kind = Kind::Default};
  if (text.starts_with('{')) {
    for (const auto& [name, value] : tuner::parse_config_text(text))
      choice.overrides[name] = tuner::to_text(value);
    return choice;
  }
  for (std::size_t start = 0; start <= text.size();) {
    const std::string_view word = text.substr(start, text.find_first_of(", ", start) - start);
    if (const std::size_t equals = word.find('='); equals != std::string_view::npos) {
      choice.overrides[std::string(word.substr(0, equals))] = word.substr(equals + 1);
    } else if (start == 0 && (word == "best" || word == "default")) {
      choice.kind = word == "best" ? Kind::Best : Kind::Default;
    } else if (start == 0 && read_numbered(word, "rank:", choice.number) && choice.number > 0) {
      choice.kind = Kind::Rank;
    } else if (start == 0 && read_numbered(word, "random:", choice.number)) {
      choice.kind = Kind::Random;
    } else if (start == 0 || !word.empty()) {
      bad_input("{} is not a config: use best, default, rank:N (from 1), random:SEED or KNOB=VALUE,...",
                quote_name(text));
    }
    start += word.size() + 1;
  }
  return choice;
}

std::optional<TuneResult> find_committed(const Builder& builder, const SymbolValues& sizes) {
  const Store store(builder.settings().store);
  const Op& op = builder.op();
  for (const Manifest& manifest : usable_builds(builder, store, sizes)) {
    Bucket bucket = find_bucket(manifest.buckets, in_symbol_order(op.signature(), sizes));
    if (!store.is_intact(manifest, bucket)) {
      builder.settings().note(fmt::format(
          "a committed kernel of {} is damaged; `autotune tune` makes it again", op.info().identifier));
      std::erase_if(bucket.ranking, [&](const RankedKernel& kernel) {
        return !store.is_intact(manifest, {.ranking = {kernel}});
      });
    }
    if (!bucket.ranking.empty()) return read_result(store, manifest, bucket);
  }
  if (store.is_bundle()) bundle_lacks(store, op);
  return std::nullopt;
}

ChosenKernel choose_kernel(Builder& builder, const SymbolValues& sizes, const ConfigChoice& choice) {
  using Kind = ConfigChoice::Kind;
  const std::string& name = builder.op().info().identifier;
  const bool wants_committed = choice.kind == Kind::Best || choice.kind == Kind::Rank;
  if ((!wants_committed || !choice.overrides.empty()) && Store(builder.settings().store).is_bundle()) {
    fail(ErrorKind::WorkFailed, "a bundle compiles nothing, so its configs are only best and rank:N");
  }
  const std::optional<ChosenKernel> committed =
      wants_committed ? committed_kernel(builder, sizes, choice) : std::nullopt;
  if (choice.kind == Kind::Rank && !committed) {
    fail(ErrorKind::WorkFailed, "{} has no committed ranking: run `autotune tune` first", name);
  }
  ChosenKernel chosen = committed.value_or(ChosenKernel{.threads = builder.settings().threads});
  if (committed && choice.overrides.empty()) return chosen;
  builder.warm_up();
  const tuner::Space space = builder.space(sizes);
  if (committed) {
    chosen = {{"", space.config(space.nearest_point(chosen.kernel.config))},
              chosen.origin,
              builder.settings().threads};
  } else if (choice.kind == Kind::Random) {
    chosen.kernel.config = random_config(space, choice.number);
    chosen.origin = fmt::format("random:{}", choice.number);
  } else {
    chosen.kernel.config = space.config(space.default_point());
    chosen.origin = "default";
  }
  for (const auto& [knob, text] : choice.overrides) {
    override_knob(space, knob, text, chosen.kernel.config);
    chosen.origin += fmt::format(",{}={}", knob, text);
  }
  if (!choice.overrides.empty() && !space.allows(*space.point(chosen.kernel.config))) {
    bad_input("{} breaks a constraint", tuner::to_text(chosen.kernel.config));
  }
  return chosen;
}

void build_chosen(Builder& builder, std::span<ChosenKernel> kernels, codegen::TilingMode mode,
                  BuildPart part) {
  std::vector<ChosenKernel*> unbuilt;
  std::vector<tuner::Config> configs;
  for (ChosenKernel& chosen : kernels) {
    if (chosen.kernel.library.empty()) configs.push_back(unbuilt.emplace_back(&chosen)->kernel.config);
  }
  if (configs.empty()) return;
  // Before compiling, so that sources which fail can be read.
  for (ChosenKernel& chosen : kernels) {
    if (chosen.kernel.library.empty() && !builder.settings().output_path.empty()) {
      chosen.folder = builder.keep_folder(chosen.kernel.config, mode, part);
    }
  }
  std::vector<Library> libraries;
  if (part == BuildPart::All) libraries = builder.build(configs, mode);
  while (libraries.size() < configs.size())
    libraries.push_back(builder.build_part(configs[libraries.size()], mode, part));
  for (std::size_t i = 0; i < libraries.size(); ++i) {
    if (!libraries[i].verdict.ok()) {
      fail(ErrorKind::WorkFailed, "{} does not compile{}{}:\n{}", builder.op().info().identifier,
           configs[i].empty() ? "" : " with ", tuner::to_text(configs[i]), libraries[i].verdict.message);
    }
    unbuilt[i]->kernel.library = libraries[i].path;
    unbuilt[i]->resources = libraries[i].resources;
  }
}

void verify_if_fallback(Builder& builder, const SymbolValues& sizes, const ConfigChoice& choice,
                        const ChosenKernel& chosen) {
  // A default that is its own reference has nothing to be held to, and the samples may not even suit it.
  const bool has_judge = builder.op().info().reference != "default" ||
                         !KnownFailures(builder).verdict(chosen.kernel.config).ok();
  if (choice.kind == ConfigChoice::Kind::Best && chosen.origin == "default" && has_judge &&
      chosen.kernel.pieces.empty())
    require_right_default(builder, sizes, chosen.kernel);
}

std::string read_library(const std::string& path) {
  std::optional<std::string> bytes = try_read_file(path);
  if (!bytes) fail(ErrorKind::Unavailable, "cannot read {}: {}", path, std::strerror(errno));
  return std::move(*bytes);
}

}  // namespace autotune::driver
