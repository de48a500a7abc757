#include "driver/spec/spec_op.h"

#include <algorithm>

#include "codegen/graph/names.h"
#include "driver/op/builder.h"
#include "driver/spec/spec_oracle.h"
#include "driver/spec/spec_reference.h"
#include "driver/spec/stored_spec.h"
#include "driver/spec/wrapper.h"
#include "driver/toolchain/cuda/nvrtc.h"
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
    if (role_ == Role::Reference)
      return clang_flags(dialect_of(spec_, spec_.reference->source), spec_.reference->source, spec_.options);
    return clang_flags(spec_.is_cuda ? Dialect::CppBesideCuda : Dialect::Cpp, spec_.kernel.source,
                       spec_.options);
  }

  std::vector<std::string> device_flags() const override {
    std::vector<std::string> flags = users_nvrtc_flags(spec_.options);
    flags.push_back(std::string(kNvrtcEntryFlag) + spec_.kernel.entry);
    return flags;
  }

  // It has its own copies of what it reads from the options' folders.
  std::vector<std::string> own_options(std::vector<std::string> options) const override {
    return without_header_folders(options, [](const std::string&) { return true; });
  }

  const UserFiles* user_files() const override {
    if (!files_) files_ = lay_out_files(kernel_.files, spec_.is_cuda, spec_.options);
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
          .device = spec.is_cuda && role == Role::Kernel ? "cuda" : "cpu",
          .reference = reference_kind(kernel),
          .budget_seconds = spec.budget_seconds,
          .trials = spec.trials};
}

class SpecOp : public Op {
 public:
  SpecOp(std::shared_ptr<const BoundKernel> kernel, Role role, const std::string& id,
         std::string stored_source)
      : Op(info_of(*kernel, role, id)),
        kernel_(std::move(kernel)),
        role_(role),
        stored_source_(std::move(stored_source)) {
    if (!kernel_->spec.reference_graph.empty() && kernel_->files.has_text())
      graph_ = std::make_unique<GraphReference>(*kernel_);
  }

  std::unique_ptr<KernelSource> kernel_source(const Target&,
                                              const codegen::GeneratorOptions& options) const override {
    return std::make_unique<SpecSource>(*kernel_, role_, options);
  }

  std::vector<Tensor> sample_inputs(const SymbolValues&, std::uint64_t seed) const override {
    return usual_samples(*kernel_, graph_.get(), seed);
  }

  std::vector<codegen::Expected> expected(const SymbolValues& sizes,
                                          std::span<const Tensor> inputs) const override {
    Builder builder(*this, {});
    return oracle(builder, sizes)->case_of({inputs.begin(), inputs.end()}).expected;
  }

  std::unique_ptr<Oracle> oracle(Builder& builder, const SymbolValues&) const override {
    return make_spec_oracle(kernel_, graph_.get(), builder);
  }

  Work work(const SymbolValues&) const override {
    Work work;
    for (const auto is_counted : {&Buffer::is_input, &Buffer::is_output}) {
      for (const Buffer& buffer : kernel_->buffers) {
        if ((buffer.*is_counted)()) work.bytes.push_back(buffer.bytes());
      }
    }
    return work;
  }

  std::string stored_source() const override { return stored_source_; }

 private:
  std::shared_ptr<const BoundKernel> kernel_;
  Role role_;
  std::string stored_source_;
  std::unique_ptr<GraphReference> graph_;
};

}  // namespace

std::unique_ptr<Op> make_spec_op(BoundKernel kernel, const std::string& id, std::string stored_source) {
  return std::make_unique<SpecOp>(std::make_shared<const BoundKernel>(std::move(kernel)), Role::Kernel, id,
                                  std::move(stored_source));
}

std::unique_ptr<Op> make_reference_op(std::shared_ptr<const BoundKernel> kernel) {
  return std::make_unique<SpecOp>(std::move(kernel), Role::Reference, "", "");
}

}  // namespace autotune::driver
