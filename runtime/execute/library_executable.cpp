#include "runtime/execute/library_executable.h"

#include "runtime/execute/call_trace.h"
#include "runtime/execute/workspace.h"

namespace autotune {
namespace {

SizeFormula count_of_last_output(const Signature& signature) {
  return {signature.outputs.empty() ? Size(0) : element_count(signature.outputs.back().shape),
          signature.symbols};
}

}  // namespace

LibraryExecutable::LibraryExecutable(std::shared_ptr<const LoadedBuild> build, int threads,
                                     Constants constants, Weights weights)
    : opened_(std::move(build)),
      device_(*opened_->device),
      versions_(opened_, std::move(weights)),
      symbol_count_(opened_->manifest.op.signature.symbols.size()),
      threads_(threads),
      constants_(device_.is_host() ? constants : Constants::Vary),  // packs are in the host's memory
      result_count_(count_of_last_output(opened_->manifest.op.signature)),
      bytes_moved_(bytes_of_tensors(opened_->manifest.op.signature)) {}

const Tiling& LibraryExecutable::find_tiling(const Route& route, const std::int64_t* symbols,
                                             Tiling& scratch) const {
  if (symbol_count_ == 0) return route.tiling;
  if (scratch.words.size() < route.tiling.words.size()) scratch.words.resize(route.tiling.words.size());
  scratch.needs = {};
  check_kernel_status(
      route.library->descriptor().tiling(symbols, route.knobs.data(), scratch.words.data(), &scratch.needs),
      *opened_);
  return scratch;
}

std::size_t LibraryExecutable::workspace_bytes(const std::int64_t* symbols) const {
  const FrameLease lease(0, 0);
  const Route& route = versions_.acquire(lease.frame().hold).find_route({symbols, symbol_count_});
  return find_tiling(route, symbols, lease.frame().tiling).needs.workspace_bytes;
}

void LibraryExecutable::prepare(const CheckedCall& call) const {
  if (constants_ == Constants::Vary) return;
  Frame& frame = call.frame;
  Version& version = versions_.acquire(frame.hold);
  const Route& route = version.find_route({frame.symbols.data(), symbol_count_});
  version.packs.packed(route, find_tiling(route, frame.symbols.data(), frame.tiling), frame.args.data(),
                       device_.context(call.options, threads_));
}

LibraryExecutable::Choice LibraryExecutable::choose(Frame& frame) const {
  const std::span<const std::int64_t> symbols(frame.symbols.data(), symbol_count_);

  // Only a call that a search could speed up looks for a better kernel.
  Version* version = &versions_.acquire(frame.hold);
  const Route* route = &version->find_route(symbols);
  bool pending = !version->is_tuned_for(*route, symbols);
  if (pending || version->is_withdrawn ? versions_.poll() : versions_.poll_withdrawals()) [[unlikely]] {
    version = &versions_.acquire(frame.hold);
    route = &version->find_route(symbols);
    pending = !version->is_tuned_for(*route, symbols);
  }
  if (version->is_withdrawn) [[unlikely]]
    refuse_withdrawn(*opened_);
  Tally* tally =
      pending && result_count_(symbols.data()) > 0 ? version->tally(*route, symbols, *opened_) : nullptr;
  if (tally != nullptr) tally->count_call();
  return {*version, *route, tally};
}

void LibraryExecutable::run(const CheckedCall& call) const { launch(call, choose(call.frame)); }

void LibraryExecutable::launch(const CheckedCall& call) const {
  Version& version = versions_.acquire(call.frame.hold);
  if (version.is_withdrawn) refuse_withdrawn(*opened_);
  launch(call, {version, version.find_route({call.frame.symbols.data(), symbol_count_})});
}

void LibraryExecutable::launch(const CheckedCall& call, const Choice& choice) const {
  Frame& frame = call.frame;
  const auto& [version, route, tally] = choice;
  const std::span<const std::int64_t> symbols(frame.symbols.data(), symbol_count_);
  if (call.trace != nullptr)
    call.trace->describe(symbols, bytes_moved_(symbols.data()), version, route, tally, frame.args.data());

  const Tiling& tiling = find_tiling(route, symbols.data(), frame.tiling);
  const Workspace workspace(device_, call, tiling.needs.workspace_bytes, version.number > 0);
  AutotuneKernelContext services = device_.context(call.options, threads_);
  const void* packed = constants_ == Constants::Stay
                           ? version.packs.packed(route, tiling, frame.args.data(), services)
                           : nullptr;
  if (call.trace != nullptr) call.trace->begin_kernel(services);
  const int own_threads = std::min(threads_, opened_->manifest.build.threads);
  check_kernel_status(
      route.library->run(frame.args.data(), tiling.data(), workspace.data(), packed, services, own_threads),
      *opened_);
  if (call.trace != nullptr) call.trace->finish();
}

Serving LibraryExecutable::serving() const {
  const FrameLease lease(0, 0);
  const Version& version = versions_.acquire(lease.frame().hold);
  return {version.build, version.number,
          std::ranges::any_of(version.build->manifest.buckets, &Bucket::provisional)};
}

}  // namespace autotune
