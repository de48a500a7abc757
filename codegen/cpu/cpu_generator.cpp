#include "codegen/cpu/cpu_generator.h"

#include <mutex>

#include "codegen/cpu/kernel_printer.h"
#include "codegen/cpu/knob_words.h"
#include "codegen/cpu/nest_cost.h"
#include "codegen/cpu/same_bits.h"
#include "codegen/cpu/structure.h"
#include "codegen/emit/print_program.h"

namespace autotune::codegen {
namespace cpu {
namespace {

// Beside the default's cost: a structure past this is not worth a compile.
constexpr double kHopelessCost = 2;
constexpr std::size_t kMostOpenings = 4;

class CpuGenerator final : public Generator {
 public:
  CpuGenerator(const Graph& graph, const CpuTarget& target, GeneratorOptions options)
      : symbols_(graph.signature.symbols),
        target_(target),
        options_(std::move(options)),
        structures_(graph, target, options_.threads),
        at_any_size_(survey({})) {}

  std::vector<Knob> knobs(const SymbolValues& sizes) const override {
    std::vector<Knob> knobs = at_any_size_.knobs;
    if (sizes.empty()) return knobs;
    const std::vector<Knob>& fitted = survey_at(sizes).knobs;
    for (Knob& knob : knobs) {
      if (const auto own = std::ranges::find(fitted, knob.name, &Knob::name); own != fitted.end())
        knob = *own;
    }
    return knobs;
  }

  std::vector<Config> openings(const SymbolValues& sizes) const override {
    return sizes.empty() ? at_any_size_.openings : survey_at(sizes).openings;
  }

  const std::set<std::string>* knobs_in_use(const Config& config) const override {
    Config answers;
    for (const Knob& knob : at_any_size_.knobs) {
      if (knob.picks_structure) answers[knob.name] = config.at(knob.name);
    }
    const std::lock_guard lock(mutex_);
    const auto [entry, is_new] = in_use_.try_emplace(answers);
    if (is_new) {
      const Structure structure = structures_.build(answers, {});
      for (const Knob& knob : all_knobs(structure, {})) entry->second.insert(knob.name);
      // Streaming may time well alone, but whatever reads the result next would have found it in a cache.
      const std::int64_t cache_bytes = options_.has_reader ? target_.l3_bytes / 4 : private_cache_bytes();
      if (bytes_of(structure, {}) < static_cast<double>(cache_bytes))
        entry->second.erase(std::string(kStream));
    }
    return &entry->second;
  }

  std::string in_words(const std::string& knob, std::int64_t value) const override {
    return knob_in_words(knob, value);
  }

  Sources generate(const Config& config, TilingMode mode) const override {
    HostFunction host = start_host_function(options_, at_any_size_.knobs, config, mode);
    const Nest nest = nest_of(config);
    // A knob that only another structure has must not change this one's code.
    Config own;
    for (const Knob& knob : list_knobs(nest, target_, options_.threads, {})) {
      const auto given = config.find(knob.name);
      if (std::ranges::count(at_any_size_.knobs, knob.name, &Knob::name) > 0 ||
          knob.kind == KnobKind::Variant)
        own[knob.name] = given == config.end() ? knob.initial : given->second;
    }
    SizeSpelling sizes(symbols_, options_.force_unknown);
    std::string device = print_kernel(nest, Schedule(own, target_, options_.threads), sizes, host);
    return {print_tiling_header(host, sizes), print_host_source(host, sizes), std::move(device)};
  }

  std::string stages_text(const Config& config) const override {
    const Nest nest = nest_of(config);
    std::string text = print_program(nest.program);
    for (const TileLoop& loop : nest.loops)
      text += fmt::format("stages {} to {} run for each of {} tiles\n", loop.first, loop.end - 1,
                          loop.tiles.str());
    return text;
  }

 private:
  struct Survey {
    std::vector<Knob> knobs;
    std::vector<Config> openings;
  };

  std::int64_t private_cache_bytes() const { return target_.l2_bytes * options_.threads; }

  static double bytes_of(const Structure& structure, const SymbolValues& sizes) {
    double bytes = 0;
    for (const auto& [id, count] : touched_bytes(structure.nest, sizes)) bytes += count;
    return bytes;
  }

  Nest nest_of(const Config& config) const {
    const std::lock_guard lock(mutex_);
    return structures_.build(config, {}).nest;
  }

  std::vector<Knob> all_knobs(const Structure& structure, const SymbolValues& sizes) const {
    std::vector<Knob> knobs = list_knobs(structure.nest, target_, options_.threads, sizes);
    knobs.insert(knobs.end(), structure.picks.begin(), structure.picks.end());
    knobs.insert(knobs.end(), structure.sizes.begin(), structure.sizes.end());
    return knobs;
  }

  // Each knob takes its values and its default from the best structure that has it.
  Survey survey(const SymbolValues& sizes) const {
    Survey found;
    const std::vector<Structure> ranked = structures_.rank(sizes);
    for (const Structure& structure : ranked) {
      // Products and attention cannot be printed without their knobs.
      const bool is_hopeless = structure.cost > kHopelessCost * ranked[0].cost;
      if (is_hopeless && structure.nest.program.has_attention() == ranked[0].nest.program.has_attention())
        continue;
      Config defaults;
      for (Knob& knob : all_knobs(structure, sizes)) {
        defaults[knob.name] = knob.initial;
        if (std::ranges::count(found.knobs, knob.name, &Knob::name) == 0)
          found.knobs.push_back(std::move(knob));
      }
      for (const Knob& pick : structure.picks) {
        Knob& knob = *std::ranges::find(found.knobs, pick.name, &Knob::name);
        knob.values.insert(knob.values.end(), pick.values.begin(), pick.values.end());
        knob.values = make_knob(knob.name, knob.kind, knob.values, knob.initial).values;
      }
      if (!is_hopeless && found.openings.size() < kMostOpenings)
        found.openings.push_back(std::move(defaults));
    }
    if (bytes_of(ranked[0], sizes) > static_cast<double>(private_cache_bytes()))
      add_prefetching(found.openings);
    return found;
  }

  // What pays where the shared cache is slow, as on most servers. Its knobs only gain together.
  static void add_prefetching(std::vector<Config>& openings) {
    Config config = openings.front();
    for (const std::string_view knob : {kPrefetch, kPrefetchOut}) config[std::string(knob)] = 2048;
    config[std::string(kPrefetchRow)] = 1;
    openings.push_back(config);
    config[std::string(kStream)] = 1;
    openings.push_back(config);
  }

  const Survey& survey_at(const SymbolValues& sizes) const {
    const std::lock_guard lock(mutex_);
    const auto [entry, is_new] = surveys_.try_emplace(sizes);
    if (is_new) entry->second = survey(sizes);
    return entry->second;
  }

  std::vector<Symbol> symbols_;
  CpuTarget target_;
  GeneratorOptions options_;
  mutable std::mutex mutex_;
  mutable Structures structures_;
  mutable std::map<SymbolValues, Survey> surveys_;
  mutable std::map<Config, std::set<std::string>> in_use_;  // by the answers to the picks
  Survey at_any_size_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Generator> make_cpu_generator(const Graph& graph, const CpuTarget& target,
                                              GeneratorOptions options) {
  const CpuTarget scheduled = options.same_bits ? cpu::with_same_bits(target) : target;
  return std::make_unique<cpu::CpuGenerator>(graph, scheduled, std::move(options));
}

}  // namespace autotune::codegen
