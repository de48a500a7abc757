// What a store knows an ONNX model by, where nothing reads ONNX: the hashes of its files.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace autotune {

// The two agree on equal bytes. There is none for what is not a regular file that can be read.
std::string id_of_bytes(std::string_view bytes);
std::optional<std::string> id_of_file(const std::string& path);

// Where the external data at `location` should be. Where the model is a link, as in Hugging Face's cache,
// that may be beside the file itself.
std::string data_path(const std::string& model_path, const std::string& location);

// Of a model's file together with its external data.
std::string id_of_model(const std::string& file_id, const std::string& path,
                        std::span<const std::string> data_locations);

}  // namespace autotune
