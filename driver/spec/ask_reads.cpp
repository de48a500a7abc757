#include "driver/spec/ask_reads.h"

#include <algorithm>
#include <cstdlib>

#include "driver/core/memo.h"
#include "driver/core/message.h"
#include "driver/spec/inspector.h"
#include "driver/spec/support_headers.h"
#include "driver/toolchain/compilers.h"
#include "driver/toolchain/generator_identity.h"
#include "runtime/base/hash.h"
#include "runtime/system/files.h"

namespace autotune::driver {
namespace {

constexpr double kReadTimeoutSeconds = 300;

// No list depends on this machine, since an op's id must not.
std::vector<std::string> cpu_targets() {
#ifdef __x86_64__
  return {"-march=x86-64-v4", "-march=x86-64-v3", "-march=x86-64-v2", "-march=x86-64"};
#else
  return {"-O3"};
#endif
}

std::vector<std::string> gpu_targets() {
  std::vector<std::string> flags;
  for (const int architecture : {900, 750, 800, 860, 890, 1000, 1200})
    flags.push_back(fmt::format("-D__CUDA_ARCH__={}", architecture));
  return flags;
}

void add_each(std::vector<std::string>& flags, const std::string& prefix,
              const std::vector<std::string>& values) {
  for (const std::string& value : values) flags.push_back(prefix + value);
}

ReadUnit unit_of(const ReadQuestion& question, const std::string& source, Dialect dialect) {
  const KernelSpec& spec = question.spec;
  ReadUnit unit{.system_flags = clang_flags(dialect, source, {})};
  if (!spec.tiling_header.empty() && spec.tiling_header != source) unit.sources.push_back(spec.tiling_header);
  unit.sources.push_back(source);
  unit.targets = dialect == Dialect::Nvrtc ? gpu_targets() : cpu_targets();
  if (spec.is_cuda() && dialect != Dialect::Nvrtc) unit.targets = {unit.targets.back()};
  if (!question.last_resorts.empty()) {
    add_each(unit.flags, "-iquote", question.include_folders);
    add_each(unit.flags, "-iquote", question.last_resorts);
  }
  add_each(unit.flags, "-I", question.include_folders);
  // NVRTC must keep the headers of its own toolkit, whichever CPATH names.
  std::vector<std::string> options;
  add_each(options, spec.is_cuda() ? "-isystem" : "-I", folders_in_variable("CPATH"));
  add_each(options, "", spec.options);
  add_each(options, "-isystem", folders_in_variable("CPLUS_INCLUDE_PATH"));
  add_each(unit.flags, "", clang_flags(dialect, source, options));
  return unit;
}

ReadJob job_of(const ReadQuestion& question) {
  const KernelSpec& spec = question.spec;
  ReadJob job{.roots = question.roots};
  if (spec.is_cuda()) job.units.push_back(unit_of(question, spec.kernel.source, Dialect::Nvrtc));
  std::set<std::string> sources = {spec.kernel.source};
  if (!spec.tiling_header.empty()) sources.insert(spec.tiling_header);
  if (spec.host) sources.insert(spec.host->source);
  if (spec.reference) sources.insert(spec.reference->source);
  if (spec.verifier) sources.insert(spec.verifier->source);
  for (const std::string& source : sources) {
    // A source that may be C may also be C++, and the id must not wait to learn which.
    const Dialect dialect = dialect_of(spec, source);
    job.units.push_back(unit_of(question, source, dialect == Dialect::C ? Dialect::Cpp : dialect));
  }
  for (const tuner::Knob& knob : spec.knobs) {
    std::ranges::transform(knob.values, std::back_inserter(job.knobs.emplace_back(knob.name).values),
                           macro_text);
  }
  std::ranges::copy_if(spec.options, std::back_inserter(job.link_flags), is_link_flag);
  return job;
}

std::optional<Reads> ask_worker(ReadJob job, bool is_cuda, const Cancelled& cancelled) {
  const std::optional<std::string> program = find_worker(kClangWorkerProgram);
  if (!program) return std::nullopt;
  const ScratchFolder scratch;
  Worker worker({*program, kReadRole, scratch.path()});
  worker.start();
  job.scratch_folder = scratch.path();
  const std::string include_folder = write_embedded_headers(scratch.path());
  for (const auto& [path, text] : support_headers(is_cuda))
    write_build_file(fmt::format("{}/{}", include_folder, path), text);
  for (ReadUnit& unit : job.units) {
    for (std::vector<std::string>* flags : {&unit.system_flags, &unit.flags}) {
      flags->insert(flags->begin(), "-I" + include_folder);
      flags->push_back(fmt::format("-I{}/{}", include_folder, kStandInFolder));
    }
  }
  const WorkerReply reply = worker.call(encode(job), kReadTimeoutSeconds, cancelled);
  if (reply.exit_code == 127) return std::nullopt;
  if (reply.kind != WorkerReply::Kind::Answered)
    fail(ErrorKind::WorkFailed, "Clang could not read {}: {}", job.roots.front(), reply.failure());
  return decode<Reads>(reply.bytes);
}

// Also renews the stamps.
bool still_holds(Reads& reads) {
  return std::ranges::all_of(reads.inclusions, &PinnedFile::is_unchanged, &Inclusion::file) &&
         std::ranges::all_of(reads.libraries, &PinnedFile::is_unchanged) &&
         std::ranges::none_of(reads.absent, path_exists);
}

}  // namespace

std::optional<Reads> ask_reads(const ReadQuestion& question, const Settings& settings) {
  const ReadJob job = job_of(question);
  const Memo kept(settings.store, "reads", Hasher().add(generator_identity()).add(encode(job)).hex());
  if (const std::optional<std::string> bytes = kept.read()) {
    if (auto reads = decode<Reads>(*bytes); still_holds(reads)) {
      if (encode(reads) != *bytes) kept.write(encode(reads));
      return reads;
    }
  }
  std::optional<Reads> reads = ask_worker(job, question.spec.is_cuda(), settings.cancelled);
  if (reads && still_holds(*reads)) kept.write(encode(*reads));
  return reads;
}

std::vector<std::string> folders_in_variable(const char* name) {
  const char* value = std::getenv(name);
  std::vector<std::string> folders;
  if (value == nullptr || *value == '\0') return folders;
  const std::string list = value;
  // An empty item is the working folder.
  for (std::size_t start = 0; start <= list.size();) {
    const std::size_t end = std::min(list.find(':', start), list.size());
    folders.push_back(follow_path(working_folder(), list.substr(start, end - start)));
    start = end + 1;
  }
  return folders;
}

}  // namespace autotune::driver
