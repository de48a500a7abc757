// What to tell a user who gave something else where an op's file belongs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace autotune::driver {

// The .json and .onnx files in the folder of `path`, by name.
std::vector<std::string> op_files_beside(const std::string& path);

[[noreturn]] void refuse_missing_op(const std::string& path);
[[noreturn]] void refuse_as_onnx(std::string_view bytes, const std::string& label);
// For a file that is neither JSON nor ONNX. Returns if its name does not tell what it is.
void refuse_other_kinds(std::string_view bytes, const std::string& label);

}  // namespace autotune::driver
