// Tensor contents that a model keeps in files beside it.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace autotune::driver::onnx {

// As far as its text can tell.
bool is_within_folder(const std::string& location);

// `entries` are a tensor's location, offset and length. Throws BadInput if the file is outside the model's
// folder, or does not hold `size` bytes there.
std::vector<std::byte> read_external_data(const std::map<std::string, std::string>& entries,
                                          const std::optional<std::string>& model_path, std::size_t size);

}  // namespace autotune::driver::onnx
