// A spec with all that it refers to, as a manifest holds it.
#pragma once

#include <nlohmann/json.hpp>

#include "driver/spec/inspector.h"

namespace autotune::driver {

struct StoredSpec {
  nlohmann::ordered_json document;  // its paths are those of `files`
  SourceFiles files;
  Declarations declarations;
  std::string id;  // only where there is no text to work it out from
};

// The op id. The spec's name, remarks and budget are no part of it, nor is where its folder is.
std::string spec_id(const StoredSpec& stored);

// The paths of the sample data that it does not hold, by checksum.
std::map<std::string, std::string> data_files(const StoredSpec& stored);

std::string write_stored_spec(const StoredSpec& stored);
bool is_stored_spec(std::string_view text);
// Throws BadInput if it is damaged, or from a later release.
StoredSpec read_stored_spec(std::string_view text);

// A stored source that may leave the store. A user's kernel keeps only what identifying and running it take:
// no source, no compiler option and no path. Any other op's comes back as it is. Throws BadInput for damage.
std::string without_user_text(std::string_view stored_source);
// Throws BadInput, saying that the spec's file is needed.
[[noreturn]] void refuse_without_text(std::string_view name);

}  // namespace autotune::driver
