#include "driver/measure/known_failures.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "driver/core/buckets.h"
#include "driver/tensor_files/tensor_files.h"
#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/system/files.h"
#include "tuner/space/machine_failure.h"

namespace autotune::driver {
namespace {

constexpr std::string_view kCounterexampleEnding = ".safetensors";
constexpr double kMostCounterexampleBytes = 256 << 20;

bool is_counterexample(const std::string& name) { return name.ends_with(kCounterexampleEnding); }

}  // namespace

KnownFailures::KnownFailures(const Builder& builder)
    : builder_(builder),
      folder_(fmt::format("{}/failures/{}", Store(builder.settings().store).root(), builder.op().info().id)) {
}

// A user's config is the same code in every build, and a generated one only in this build.
std::string KnownFailures::path_of(const tuner::Config& config) const {
  Hasher hasher;
  hasher.add(tuner::to_text(config));
  if (!builder_.op().info().is_users_kernel()) hasher.add(builder_.build_id());
  for (const std::string& option : builder_.settings().compile_options) hasher.add(option);
  return fmt::format("{}/{}.txt", folder_, hasher.hex());
}

tuner::Verdict KnownFailures::verdict(const tuner::Config& config) const {
  const std::string path = path_of(config);
  const std::optional<std::string> message = try_read_file(path);
  if (!message) return {};
  return {tuner::Status::Wrong,
          fmt::format("it has failed `autotune check`, as {} records: {}", path, *message)};
}

void KnownFailures::add(const tuner::Config& config, const tuner::Verdict& verdict) const {
  make_folders(folder_);
  publish_file(path_of(config), verdict.message);
}

bool KnownFailures::has_counterexamples() const {
  return std::ranges::any_of(list_folder(folder_), is_counterexample);
}

// Names are no part of an op, so a file has the symbols' values and then the inputs that a call passes, by
// number.
void KnownFailures::add_counterexample(const SymbolValues& sizes, std::span<const Tensor> inputs) const {
  const Op& op = builder_.op();
  if (tensor_bytes({.inputs = op.signature().inputs}, sizes) > kMostCounterexampleBytes) return;
  const std::vector<std::int64_t> symbols = in_symbol_order(op.signature(), sizes);
  const std::span bytes = std::as_bytes(std::span(symbols));
  std::vector<NamedTensor> tensors = {
      {"symbols", {DType::I64, {std::ssize(symbols)}, {bytes.begin(), bytes.end()}}}};
  for (const Tensor& input : inputs.first(inputs.size() - op.info().values.size()))
    tensors.push_back({std::to_string(tensors.size() - 1), input});
  Hasher hasher;
  for (const auto& [name, tensor] : tensors) hasher.add(tensor.as_text());
  make_folders(folder_);
  write_tensor_file(fmt::format("{}/{}{}", folder_, hasher.hex(), kCounterexampleEnding), tensors);
}

std::vector<Counterexample> KnownFailures::counterexamples() const {
  const Op& op = builder_.op();
  const Signature& signature = op.signature();
  std::vector<Counterexample> all;
  for (const std::string& name : list_folder(folder_)) {
    if (!is_counterexample(name)) continue;
    Counterexample& found = all.emplace_back(Counterexample{folder_ + "/" + name});
    std::vector<NamedTensor> tensors = read_tensor_file(found.path);
    const auto take = [&](const std::string& key, DType dtype, const std::vector<std::int64_t>& shape) {
      const auto held = std::ranges::find(tensors, key, &NamedTensor::name);
      if (held == tensors.end() || held->tensor.dtype != dtype || held->tensor.shape != shape)
        bad_input("{} is damaged, and may be deleted", found.path);
      return std::move(held->tensor);
    };
    const Tensor symbols = take("symbols", DType::I64, {std::ssize(signature.symbols)});
    for (std::size_t i = 0; i < signature.symbols.size(); ++i)
      std::memcpy(&found.sizes[signature.symbols[i].name], &symbols.bytes[i * sizeof(std::int64_t)],
                  sizeof(std::int64_t));
    for (std::size_t i = 0; i + op.info().values.size() < signature.inputs.size(); ++i) {
      const TensorSpec& input = signature.inputs[i];
      found.inputs.push_back(take(std::to_string(i), input.dtype, evaluate(input.shape, found.sizes)));
    }
    for (const auto& value : op.info().values) found.inputs.push_back(*value);
  }
  return all;
}

bool proves_a_fault(const tuner::Verdict& verdict) {
  return verdict.status == tuner::Status::Wrong ||
         (verdict.status == tuner::Status::Crash && !tuner::is_machines_failure(verdict));
}

int withdraw_kernels(const Builder& builder,
                     const std::function<bool(const Manifest&, const RankedKernel&)>& is_wrong) {
  const Store store(builder.settings().store);
  int count = 0;
  for (const Manifest& manifest : store.builds(builder.op().info().id)) {
    for (const Bucket& bucket : manifest.buckets) {
      for (const RankedKernel& kernel : bucket.ranking) {
        if (!is_wrong(manifest, kernel)) continue;
        store.withdraw(manifest.op.id, manifest.build.id, kernel.checksum, kernel.config);
        ++count;
      }
    }
  }
  return count;
}

}  // namespace autotune::driver
