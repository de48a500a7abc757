#include "driver/spec/spec_op.h"

#include <algorithm>

#include "codegen/graph/names.h"
#include "driver/op/builder.h"
#include "driver/spec/spec_objective.h"
#include "driver/spec/spec_oracle.h"
#include "driver/spec/spec_reference.h"
#include "driver/spec/stored_spec.h"
#include "driver/spec/winners_header.h"
#include "driver/spec/wrapper.h"
#include "runtime/base/hash.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

class SpecSource : public UsersSource {
 public:
  SpecSource(const BoundKernel& kernel, Role role, codegen::GeneratorOptions options)
      : kernel_(kernel),
        spec_(kernel.spec),
        role_(role),
        options_(std::move(options)),
        pinned_(kernel.files.libraries) {
    std::ranges::copy(kernel.files.read_in_place, std::back_inserter(pinned_));
    for (const auto& [path, file] : kernel.files.pinned_headers) pinned_.push_back(file);
  }

  tuner::Space space(const SymbolValues&) const override { return kernel_.space; }

  codegen::Sources sources(const tuner::Config& config, codegen::TilingMode mode) const override {
    if (!kernel_.files.has_text()) refuse_without_text(spec_.name);
    for (PinnedFile& file : pinned_) {
      if (!file.is_unchanged())
        bad_input("{} has changed or gone since the spec of {} was read", file.path, quote_name(spec_.name));
    }
    return write_wrapper(kernel_, role_, config, mode, options_);
  }

  std::vector<std::string> compiler_flags() const override {
    const std::string& source = function_of(spec_, role_).source;
    if (role_ == Role::Kernel && spec_.launches())
      return clang_flags(Dialect::BesideDevice, source, spec_.options);
    const bool is_c = (role_ == Role::Kernel ? kernel_.steps.front() : kernel_.judge).is_c;
    const Dialect dialect = dialect_of(spec_, source);
    // The options are a device compiler's, or else the host's.
    std::vector<std::string> options = spec_.options;
    if (spec_.launches() && dialect == Dialect::C)
      std::erase_if(options, [](const std::string& flag) { return !flag.starts_with("-D"); });
    return clang_flags(dialect == Dialect::C && !is_c ? Dialect::Cpp : dialect, source, options);
  }

  bool can_join_sources() const override {
    return spec_.tiling_struct.empty() && !(role_ == Role::Kernel && spec_.launches());
  }

  std::vector<std::string> device_flags() const override {
    return (spec_.is_cuda() ? users_nvrtc_flags : users_opencl_flags)(spec_.options);
  }

  // It has its own copies of what it reads from the options' folders.
  std::vector<std::string> own_options(std::vector<std::string> options) const override {
    return without_header_folders(options, [](const std::string&) { return true; });
  }

  const UserFiles* user_files() const override {
    if (!files_) files_ = lay_out_files(kernel_.files, spec_.is_cuda(), spec_.options);
    return &*files_;
  }

 private:
  const BoundKernel& kernel_;
  const KernelSpec& spec_;
  Role role_;
  codegen::GeneratorOptions options_;
  mutable std::vector<PinnedFile> pinned_;
  mutable std::optional<UserFiles> files_;
};

Op::Info info_of(const BoundKernel& kernel, Role role, const std::string& id) {
  const KernelSpec& spec = kernel.spec;
  return {.name = spec.name,
          .identifier = codegen::snake_case_identifier(spec.name),
          .id = id,
          .family = Hasher().add(spec.kernel.entry).add(kernel.files.text_of(spec.kernel.source)).hex(),
          .signature = kernel.signature,
          .device = role == Role::Kernel ? spec.device : "cpu",
          .reference = reference_kind(kernel),
          .budget_seconds = spec.budget_seconds,
          .trials = spec.trials,
          .reported = reported_outputs(kernel),
          .measures_needed = measures_needed(kernel),
          .compiler_options = spec.options,
          .has_limits = spec.objective && !spec.objective->limits.empty()};
}

class SpecOp : public Op {
 public:
  SpecOp(std::shared_ptr<const BoundKernel> kernel, Role role, const std::string& id,
         std::string stored_source)
      : Op(info_of(*kernel, role, id)),
        kernel_(std::move(kernel)),
        role_(role),
        stored_source_(std::move(stored_source)) {
    if (!kernel_->spec.reference_graph.empty() && kernel_->files.has_text() && kernel_->spec.symbols.empty())
      const GraphReference fits(*kernel_);
  }

  std::unique_ptr<KernelSource> kernel_source(const Target&,
                                              const codegen::GeneratorOptions& options) const override {
    return std::make_unique<SpecSource>(*kernel_, role_, options);
  }

  std::vector<Tensor> sample_inputs(const SymbolValues& sizes, std::uint64_t seed) const override {
    return usual_samples(kernel_->at(sizes), seed);
  }

  std::vector<codegen::Expected> expected(const SymbolValues& sizes,
                                          std::span<const Tensor> inputs) const override {
    Builder builder(*this, {});
    return oracle(builder, sizes)->case_of({inputs.begin(), inputs.end()}).expected;
  }

  std::unique_ptr<Oracle> oracle(Builder& builder, const SymbolValues& sizes) const override {
    return make_spec_oracle(std::make_shared<const BoundKernel>(kernel_->at(sizes)), builder);
  }

  Assessment assess(const tuner::Config& config, const SymbolValues& sizes,
                    const tuner::Resources& measured) const override {
    return driver::assess(*kernel_, config, sizes, measured);
  }

  std::string header(std::span<const SizedConfig> buckets) const override {
    return winners_header(*kernel_, info().identifier, buckets);
  }

  Work work(const SymbolValues& sizes) const override {
    Work work;
    for (const auto is_counted : {&Buffer::is_input, &Buffer::is_output}) {
      for (const Buffer& buffer : kernel_->buffers) {
        if ((buffer.*is_counted)())
          work.bytes.push_back(element_count(buffer.sizes).evaluate(sizes) * byte_size(buffer.dtype));
      }
    }
    return work;
  }

  std::string stored_source() const override { return stored_source_; }

 private:
  std::shared_ptr<const BoundKernel> kernel_;
  Role role_;
  std::string stored_source_;
};

}  // namespace

std::unique_ptr<Op> make_spec_op(BoundKernel kernel, const std::string& id, std::string stored_source) {
  return std::make_unique<SpecOp>(std::make_shared<const BoundKernel>(std::move(kernel)), Role::Kernel, id,
                                  std::move(stored_source));
}

std::unique_ptr<Op> make_reference_op(std::shared_ptr<const BoundKernel> kernel) {
  const Role role = kernel->spec.verifier ? Role::Verifier : Role::Reference;
  return std::make_unique<SpecOp>(std::move(kernel), role, "", "");
}

}  // namespace autotune::driver
