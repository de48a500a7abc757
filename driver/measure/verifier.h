// Decides whether an op's kernels are right, at one set of sizes.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "driver/measure/known_failures.h"
#include "driver/measure/testbed.h"

namespace autotune::driver {

struct Finding {
  tuner::Verdict verdict;
  int case_index = 0;  // on which it failed, in the verifier's testbed; negative if it is not there
};

// The builder must outlive it.
class Verifier {
 public:
  // On the op's samples, also at odd sizes, and on what `check` has found. Throws WorkFailed if the reference
  // fails, or if that of a user's kernel cannot tell configs apart.
  Verifier(Builder& builder, const SymbolValues& sizes);
  // The same, but only on the samples of this seed at these sizes.
  Verifier(Builder& builder, const SymbolValues& sizes, std::uint64_t seed);
  // On this case alone.
  Verifier(Builder& builder, const SymbolValues& sizes, Case only);

  // Its case 0 is the one to time kernels on.
  Testbed& testbed() { return *main_.testbed; }
  // Why a wrong kernel might pass; empty if the reference proves enough.
  const std::string& doubt() const { return doubt_; }
  // What verify_to_ship() will spend on the reference, for cases that are too large to keep.
  double reference_seconds_to_ship() const;
  // How often it runs a kernel at these sizes, for each time that verify() does.
  int checks_to_ship() const;

  // For a candidate that is about to be timed.
  Finding verify(const Built& kernel, bool on_every_kept_case = false);
  // For kernels that may serve: at every placement, on every case, and on other numbers of threads.
  std::vector<Finding> verify_to_ship(std::span<const Built> kernels);

 private:
  struct Site {
    std::unique_ptr<Oracle> oracle;  // null if there is one given case
    std::unique_ptr<Testbed> testbed;
    double reference_seconds = 0;
  };

  void draw_cases(const SymbolValues& sizes, const SymbolValues& odd_sizes);
  Site make_site(const SymbolValues& sizes, Evidence& evidence);
  Site& further_site() { return odd_sizes_.testbed ? odd_sizes_ : main_; }
  bool add_further_case(int index, Evidence* evidence);
  Finding verify_on(Site& site, const Built& kernel, Testbed::Rigour rigour, int case_index);
  Finding verify_on_kept_cases(const Built& kernel);
  Finding verify_on_threads(const Built& kernel);
  Finding verify_on_lone_cases(const Built& kernel);

  Builder& builder_;
  std::uint64_t seed_ = 0;
  std::optional<KnownFailures> known_;
  Site main_;
  Site odd_sizes_;                // for an op with symbols, whose kernels also serve other sizes
  std::vector<Site> lone_cases_;  // at other sizes, or found by `check`
  bool remakes_further_cases_ = false;
  std::string doubt_;
};

// Verifies a kernel that is to serve with no search, as far as this machine can: a user's as any other that
// ships, and a generated one on one case, at small sizes if it has symbols.
tuner::Verdict verify_default(Builder& builder, const SymbolValues& sizes, const Built& kernel);
// The same. Throws WorkFailed if it fails.
void require_right_default(Builder& builder, const SymbolValues& sizes, const Built& kernel);

}  // namespace autotune::driver
