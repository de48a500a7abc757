// Runs the library of the bucket that serves a call's sizes.
#pragma once

#include "runtime/execute/executable.h"
#include "runtime/execute/size_formula.h"

namespace autotune {

// A call that a provisional or distant bucket serves is counted as pending, and now and then looks whether
// the store has something better, which then serves in its place.
class LibraryExecutable final : public Executable {
 public:
  LibraryExecutable(std::shared_ptr<const LoadedBuild> build, int threads, Constants constants,
                    Weights weights = {});

  std::size_t workspace_bytes(const std::int64_t* symbols) const override;
  void prepare(const CheckedCall& call) const override;
  void run(const CheckedCall& call) const override;
  // The halves of run(). The first counts the call and looks for better kernels, and returns the number of
  // the version that serves. The second only queues the work.
  int admit(Frame& frame) const { return choose(frame).version.number; }
  void launch(const CheckedCall& call) const;
  bool refresh() const override { return versions_.refresh(); }
  Serving serving() const override;
  void for_each_build(const VisitBuild& visit) const override { visit(*opened_, *serving().build); }

 private:
  struct Choice {
    Version& version;
    const Route& route;
    Tally* tally = nullptr;
  };

  Choice choose(Frame& frame) const;
  void launch(const CheckedCall& call, const Choice& choice) const;
  const Tiling& find_tiling(const Route& route, const std::int64_t* symbols, Tiling& scratch) const;

  std::shared_ptr<const LoadedBuild> opened_;
  const Device& device_;
  mutable Versions versions_;
  std::size_t symbol_count_;
  int threads_;
  Constants constants_;
  SizeFormula result_count_;
  SizeFormula bytes_moved_;
};

}  // namespace autotune
