#include "driver/measure/verifier.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "driver/core/buckets.h"
#include "driver/core/stopwatch.h"
#include "driver/measure/objective.h"
#include "driver/measure/poll.h"
#include "runtime/base/error.h"
#include "runtime/profile/profile.h"

namespace autotune::driver {
namespace {

using Rigour = Testbed::Rigour;

// Past these, further cases are made for the finalists, one at a time. A user's candidates all meet them.
constexpr double kMostKeptBytes = 128 << 20;
constexpr double kMostKeptBytesForUsers = 2e9;
constexpr double kCheapCallSeconds = 0.05;

double passed_bytes(const Op& op, const SymbolValues& sizes) {
  double bytes = tensor_bytes(op.signature(), sizes);
  for (const auto& value : op.info().values) bytes -= static_cast<double>(value->bytes.size());
  return bytes;
}

double varying_bytes(Signature signature, const SymbolValues& sizes) {
  std::erase_if(signature.inputs,
                [](const TensorSpec& input) { return element_count(input.shape).constant(); });
  return tensor_bytes(signature, sizes);
}

std::int64_t odd_near(const Symbol& symbol, std::int64_t wanted) {
  const std::int64_t odd = (std::clamp(wanted, symbol.min, symbol.max) - 1) | 1;
  return odd < symbol.min ? std::min(odd + 2, symbol.max) : odd;
}

// Tuning happens at round sizes, which leave tails and remainders untried. A size is raised only while the
// reference stays cheap, and the last symbols come first, since they are more often the inner ones.
SymbolValues odd_sizes_for(const Op& op, SymbolValues sizes) {
  constexpr std::int64_t kOddSizes[] = {37, 13, 5, 3};
  constexpr double kMostBytes = 2 << 20, kMostFlops = 150e6;
  const std::vector<Symbol>& symbols = op.signature().symbols;
  for (const Symbol& symbol : symbols)
    sizes[symbol.name] = std::min(sizes[symbol.name], odd_near(symbol, kOddSizes[0]));
  for (const Symbol& symbol : symbols | std::views::reverse) {
    for (const std::int64_t wanted : kOddSizes) {
      SymbolValues changed = sizes;
      changed[symbol.name] = odd_near(symbol, wanted);
      if (changed[symbol.name] > sizes[symbol.name] && (varying_bytes(op.signature(), changed) > kMostBytes ||
                                                        op.work(changed).product_flops > kMostFlops))
        continue;
      sizes = changed;
      break;
    }
  }
  return sizes;
}

// A user's tile may be of any length, and only a size past it has both whole tiles and a remainder.
SymbolValues long_odd_sizes_for(const Op& op, SymbolValues sizes) {
  constexpr std::int64_t kLongSizes[] = {16421, 4133, 1061, 293, 101};
  constexpr double kMostBytes = 512 << 10;
  const std::vector<Symbol>& symbols = op.signature().symbols;
  for (const Symbol& symbol : symbols) sizes[symbol.name] = odd_near(symbol, sizes[symbol.name]);
  for (const std::int64_t wanted : kLongSizes | std::views::reverse) {
    for (const Symbol& symbol : symbols) {
      SymbolValues raised = sizes;
      raised[symbol.name] = std::max(sizes[symbol.name], odd_near(symbol, wanted));
      if (varying_bytes(op.signature(), raised) <= kMostBytes) sizes = raised;
    }
  }
  return sizes;
}

// Where no samples give valid indices and divisors, all that is known of a right kernel is that it says so.
tuner::Verdict verify_refusal(Builder& builder, const SymbolValues& sizes, const Built& kernel,
                              const Error& refusal) {
  const tuner::Verdict verdict =
      Testbed(builder, sizes, {builder.op().sample_inputs(sizes, 0)}).verify(kernel, Rigour::Thorough);
  if (verdict.ok())
    return {tuner::Status::Wrong, fmt::format("it reports no error, though {}", refusal.what())};
  const bool refuses = verdict.message == kernel_status_text(AUTOTUNE_KERNEL_BAD_INDEX) ||
                       verdict.message == kernel_status_text(AUTOTUNE_KERNEL_DIVISION_BY_ZERO);
  return refuses ? tuner::Verdict{} : verdict;
}

// A user's config is the same source for every target, so its build for this machine speaks for the others.
tuner::Verdict verify_for_this_machine(const Builder& builder, const SymbolValues& sizes,
                                       const tuner::Config& config) {
  if (!builder.op().info().is_users_kernel()) return {};
  Settings settings = builder.settings();
  settings.target = builder.target().device;
  try {
    require_runnable(parse_target(settings.target));
  } catch (const Error&) {
    return {};  // it has no GPU
  }
  Builder twin(builder.op(), settings);
  const Library library = twin.build({&config, 1}, codegen::TilingMode::Runtime).front();
  if (!library.verdict.ok() || !runs_here(twin.target()))
    return {};  // the source needs what this machine lacks
  return verify_default(twin, sizes, {library.path, config});
}

}  // namespace

Verifier::Verifier(Builder& builder, const SymbolValues& sizes) : builder_(builder), known_(builder) {
  const SymbolValues odd_sizes = odd_sizes_for(builder.op(), sizes);
  draw_cases(sizes, odd_sizes);
  if (const SymbolValues longer = long_odd_sizes_for(builder.op(), sizes);
      builder.op().info().is_users_kernel() && longer != sizes && longer != odd_sizes) {
    Case first = builder.op().oracle(builder, longer)->first_case(seed_);
    first.label = sizes_text(longer);
    lone_cases_.push_back({nullptr, std::make_unique<Testbed>(builder, longer, std::move(first))});
  }
  for (Counterexample& found : known_->counterexamples()) {
    Case judged = builder.op().oracle(builder, found.sizes)->case_of(std::move(found.inputs));
    judged.label = "the inputs of " + found.path;
    lone_cases_.push_back({nullptr, std::make_unique<Testbed>(builder, found.sizes, std::move(judged))});
  }
}

Verifier::Verifier(Builder& builder, const SymbolValues& sizes, std::uint64_t seed)
    : builder_(builder), seed_(seed) {
  draw_cases(sizes, sizes);
}

Verifier::Verifier(Builder& builder, const SymbolValues& sizes, Case only)
    : builder_(builder), main_{nullptr, std::make_unique<Testbed>(builder, sizes, std::move(only))} {}

void Verifier::draw_cases(const SymbolValues& sizes, const SymbolValues& odd_sizes) {
  const Op& op = builder_.op();
  Evidence evidence(op.signature());
  main_ = make_site(sizes, evidence);
  if (odd_sizes != sizes) odd_sizes_ = make_site(odd_sizes, evidence);

  // A case holds its inputs, and two bounds for each output.
  remakes_further_cases_ = 2 * Oracle::kMostFurtherCases * passed_bytes(op, odd_sizes) >
                           (op.info().is_users_kernel() ? kMostKeptBytesForUsers : kMostKeptBytes);
  for (int index = 0; index < Oracle::kMostFurtherCases; ++index) {
    if (remakes_further_cases_ && evidence.doubt().empty()) break;
    if (add_further_case(index, &evidence) && remakes_further_cases_)
      further_site().testbed->drop_last_case();
  }

  // Outputs that the user spelt out are meant, whatever they are.
  if (op.info().reference != "outputs") doubt_ = evidence.doubt();
  if (!doubt_.empty() && op.info().is_users_kernel()) {
    fail(ErrorKind::WorkFailed,
         "the reference cannot tell a right config from a wrong one: {}. Give the inputs a \"range\", "
         "\"fill\" or "
         "\"file\" that suits the kernel",
         doubt_);
  }
}

Verifier::Site Verifier::make_site(const SymbolValues& sizes, Evidence& evidence) {
  require_memory_to_check(builder_.op().signature(), sizes);
  const Stopwatch stopwatch;
  Site site{builder_.op().oracle(builder_, sizes)};
  Case first = site.oracle->first_case(seed_);
  evidence.add(first);
  site.testbed = std::make_unique<Testbed>(builder_, sizes, std::move(first));
  site.reference_seconds = stopwatch.seconds();
  site.testbed->note_reference_time(site.reference_seconds);
  return site;
}

bool Verifier::add_further_case(int index, Evidence* evidence) {
  const profile::Span span("tuner", "reference");
  std::optional<Case> further = further_site().oracle->further_case(index, seed_);
  if (!further) return false;
  if (evidence != nullptr && !evidence->doubt().empty()) evidence->add(*further);
  further_site().testbed->add_case(std::move(*further));
  return true;
}

double Verifier::reference_seconds_to_ship() const {
  const Site& site = odd_sizes_.testbed ? odd_sizes_ : main_;
  // A generated op's further cases are only sampled, but their data must still be made.
  const double share = builder_.op().graph() != nullptr ? 0.5 : 1;
  return remakes_further_cases_ ? share * Oracle::kMostFurtherCases * site.reference_seconds : 0;
}

int Verifier::checks_to_ship() const {
  constexpr int kPlacements = 3;
  if (odd_sizes_.testbed) return kPlacements;
  return kPlacements +
         (remakes_further_cases_ ? Oracle::kMostFurtherCases : main_.testbed->case_count() - 1) + 1;
}

Finding Verifier::verify_on(Site& site, const Built& kernel, Rigour rigour, int case_index) {
  tuner::Verdict verdict = site.testbed->verify(kernel, rigour, case_index);
  if (const std::string& label = site.testbed->label(case_index); !verdict.ok() && !label.empty()) {
    const bool may_lack_range = builder_.op().info().is_users_kernel() && case_index > 1;
    verdict.message =
        fmt::format("with {}: {}{}", label, verdict.message,
                    may_lack_range ? "; if it is not meant for those, give its inputs a range" : "");
  }
  const bool is_kept = &site == &main_ && (case_index == 0 || !remakes_further_cases_);
  return {std::move(verdict), is_kept ? case_index : -1};
}

Finding Verifier::verify_on_kept_cases(const Built& kernel) {
  Finding finding;
  for (int index = 1; finding.verdict.ok() && index < further_site().testbed->case_count(); ++index)
    finding = verify_on(further_site(), kernel, Rigour::Quick, index);
  return finding.verdict.ok() ? verify_on_lone_cases(kernel) : finding;
}

Finding Verifier::verify_on_lone_cases(const Built& kernel) {
  for (Site& site : lone_cases_) {
    if (Finding finding = verify_on(site, kernel, Rigour::Quick, 0); !finding.verdict.ok()) return finding;
  }
  return {};
}

// The first further case of a user's kernel has bounds that allow for any order of summing.
Finding Verifier::verify_on_threads(const Built& kernel) {
  Site& site = further_site();
  if (!site.oracle) return {};
  const int case_index = std::min(1, site.testbed->case_count() - 1);
  for (const int threads : site.oracle->thread_counts()) {
    tuner::Verdict verdict = site.testbed->verify_on_threads(kernel, threads, case_index);
    if (verdict.ok()) continue;
    verdict.message = fmt::format("on {} thread{}: {}", threads, threads == 1 ? "" : "s", verdict.message);
    return {std::move(verdict), -1};
  }
  return {};
}

// Left to the final round, a shortcut that is only wrong on other data would draw the whole search to itself.
Finding Verifier::verify(const Built& kernel, bool on_every_kept_case) {
  if (tuner::Verdict known = known_ ? known_->verdict(kernel.config) : tuner::Verdict{}; !known.ok())
    return {std::move(known), -1};
  Finding finding = verify_on(main_, kernel, Rigour::Quick, 0);
  const bool is_cheap =
      builder_.op().info().is_users_kernel() && main_.testbed->first_call_seconds() < kCheapCallSeconds;
  return finding.verdict.ok() && (on_every_kept_case || is_cheap) ? verify_on_kept_cases(kernel) : finding;
}

std::vector<Finding> Verifier::verify_to_ship(std::span<const Built> kernels) {
  std::vector<Finding> findings(kernels.size());
  const auto survivors_face = [&](const auto& test) {
    for (std::size_t i = 0; i < kernels.size(); ++i) {
      if (findings[i].verdict.ok()) findings[i] = test(kernels[i]);
    }
  };
  const auto any_survives = [&] {
    return std::ranges::any_of(findings, [](const Finding& finding) { return finding.verdict.ok(); });
  };
  if (known_)
    survivors_face([&](const Built& kernel) { return Finding{known_->verdict(kernel.config), -1}; });
  if (odd_sizes_.testbed)
    survivors_face([&](const Built& kernel) { return verify_on(odd_sizes_, kernel, Rigour::Thorough, 0); });
  // A failure replaces the worker, so a kernel meets its cases in a row, to show what it remembers.
  survivors_face([&](const Built& kernel) {
    const Finding finding = verify_on(main_, kernel, Rigour::Thorough, 0);
    return finding.verdict.ok() ? verify_on_kept_cases(kernel) : finding;
  });
  if (!remakes_further_cases_) survivors_face([&](const Built& kernel) { return verify_on_threads(kernel); });

  for (int index = 0; remakes_further_cases_ && index < Oracle::kMostFurtherCases && any_survives();
       ++index) {
    const bool is_added = add_further_case(index, nullptr);
    if (is_added) {
      survivors_face([&](const Built& kernel) {
        // Only a user's kernel can remember an answer.
        const bool has_memory = builder_.op().info().is_users_kernel();
        const Finding finding = has_memory ? verify_on(further_site(), kernel, Rigour::Quick, 0) : Finding{};
        return finding.verdict.ok() ? verify_on(further_site(), kernel, Rigour::Quick, 1) : finding;
      });
    }
    if (index == 0) survivors_face([&](const Built& kernel) { return verify_on_threads(kernel); });
    if (is_added) further_site().testbed->drop_last_case();
  }
  return findings;
}

tuner::Verdict verify_default(Builder& builder, const SymbolValues& sizes, const Built& kernel) {
  const KnownFailures known(builder);
  if (tuner::Verdict verdict = known.verdict(kernel.config); !verdict.ok()) return verdict;
  if (!gives_results_here(builder.target())) return verify_for_this_machine(builder, sizes, kernel.config);
  if (builder.op().info().is_users_kernel() || known.has_counterexamples()) {
    Verifier verifier(builder, sizes);
    require_default_is_not_outvoted(builder, verifier);
    tuner::Verdict verdict = verifier.verify_to_ship({&kernel, 1}).front().verdict;
    if (!verdict.ok() || !builder.op().info().has_limits) return verdict;
    constexpr tuner::TimingRequest kFewCalls{1, 1, 5};
    return time_and_assess(builder, sizes, verifier.testbed(), kernel, kFewCalls).verdict;
  }
  SymbolValues small = odd_sizes_for(builder.op(), sizes);
  for (auto& [name, size] : small) size = std::min(size, sizes.at(name));
  try {
    return Testbed::with_samples(builder, small)->verify(kernel, Rigour::Thorough);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::WorkFailed) throw;
    return verify_refusal(builder, small, kernel, error);
  }
}

void require_right_default(Builder& builder, const SymbolValues& sizes, const Built& kernel) {
  const tuner::Verdict verdict = verify_default(builder, sizes, kernel);
  if (verdict.ok()) return;
  fail(ErrorKind::WorkFailed, "the default config of {} fails verification ({}): {}",
       builder.op().info().identifier, tuner::status_name(verdict.status), verdict.message);
}

}  // namespace autotune::driver
