// Where a store keeps each file, and how it is written. For the store itself, and for what copies or prunes
// one.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/store/store.h"
#include "runtime/system/files.h"

namespace autotune::layout {

// These throw BadInput for an id that is no hash, so no path leaves the store.
std::string op_folder(const std::string& root, const std::string& op_id);
std::string build_folder(const std::string& root, const std::string& op_id, const std::string& build_id);
std::string remarks_folder(const std::string& root, const std::string& op_id);
std::string withdrawal_path(const std::string& root, const std::string& op_id, const RankedKernel& kernel);
std::string library_name(const Manifest& manifest, const RankedKernel& kernel);  // within its build's folder

// The paths of the libraries in a build's folder that its manifest does not list, and of temporary files.
std::vector<std::string> unlisted_files(const std::string& folder, const Manifest& manifest);

// Small files start with a line that is the checksum of the rest. Unsealing a damaged one gives nothing.
std::string seal(std::string_view text);
std::optional<std::string> unseal(std::string_view file);

std::string name_file_text(const NamedOp& op);
std::optional<NamedOp> parse_name_file(std::string_view file);

// Makes the file's folders too. False if it had these bytes already.
bool publish_unless_present(const std::string& path, std::string_view bytes, Access access = Access::Private);
// The libraries that it lists must be in place. Those that it does not are removed afterwards.
void publish_manifest(const std::string& root, const Manifest& manifest, Access access = Access::Private);

// A bucket that loses its best becomes provisional, and one that loses all goes. False if none matched.
bool remove_ranks(Manifest& manifest, const std::function<bool(const RankedKernel&)>& matches);

// Whether what only reads the store may leave notes in it: not in a bundle, a read-only store or another
// user's.
bool readers_may_write(const Store& store);

// Whatever writes under kernels/ or names/ shares this lock, and gc holds it alone.
FileLock lock_writers(const std::string& root, FileLock::Kind kind = FileLock::Kind::Shared);

}  // namespace autotune::layout
