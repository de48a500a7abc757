#include "driver/spec/load_spec.h"

#include "codegen/graph/json_fields.h"
#include "driver/spec/gather_spec.h"
#include "driver/spec/spec_op.h"
#include "driver/spec/stored_spec.h"
#include "driver/spec/t1.h"
#include "runtime/store/store.h"

namespace autotune::driver {
namespace {

using Json = nlohmann::ordered_json;

std::optional<Declarations> committed_declarations(const std::string& id, const Settings& settings) {
  try {
    for (const Manifest& manifest : Store(settings.store).builds(id))
      return read_stored_spec(manifest.op.source).declarations;
  } catch (const Error&) {
    return std::nullopt;  // Clang can tell the same
  }
  return std::nullopt;
}

std::unique_ptr<Op> op_of(const StoredSpec& stored, const Settings& settings) {
  BoundKernel kernel = bind_kernel(read_kernel_spec(stored.document), stored.files, stored.declarations);
  for (const std::string& note : kernel.notes) settings.note(fmt::format("{}: {}", kernel.spec.name, note));
  return make_spec_op(std::move(kernel), spec_id(stored), write_stored_spec(stored));
}

}  // namespace

bool describes_kernel(const Json& document) { return is_spec_document(document) || is_t1_document(document); }

std::unique_ptr<Op> load_spec(const Json& document, const std::string& path, const Settings& settings) {
  const auto label = [&] { return path == "-" ? "standard input" : path; };
  return codegen::with_context(label, [&] {
    StoredSpec stored =
        gather_spec(is_t1_document(document) ? t1_to_spec(document) : document, path, settings);
    const KernelSpec spec = read_kernel_spec(stored.document);
    if (spec.name.empty()) stored.document["name"] = spec.kernel.entry;
    std::optional<Declarations> known = committed_declarations(spec_id(stored), settings);
    stored.declarations =
        known ? std::move(*known) : read_declarations(spec, stored.files, settings.cancelled);
    return op_of(stored, settings);
  });
}

std::unique_ptr<Op> restore_spec(std::string_view stored_source) {
  if (stored_source.empty()) refuse_without_text("");
  return is_stored_spec(stored_source) ? op_of(read_stored_spec(stored_source), {}) : nullptr;
}

}  // namespace autotune::driver
