#include "driver/workload/wrong_files.h"

#include <algorithm>
#include <filesystem>

#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::driver {

std::vector<std::string> op_files_beside(const std::string& path) {
  std::vector<std::string> names;
  std::error_code unreadable;
  for (const auto& entry :
       std::filesystem::directory_iterator(("." / std::filesystem::path(path)).parent_path(), unreadable)) {
    if (entry.path().extension() == ".json" || entry.path().extension() == ".onnx")
      names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

void refuse_missing_op(const std::string& path) {
  const std::vector<std::string> files = op_files_beside(path);
  const std::string hint = did_you_mean(path.substr(path.rfind('/') + 1),
                                        std::vector<std::string_view>(files.begin(), files.end()));
  bad_input("{}: No such file or directory{}", path,
            hint.empty() ? "; give the path of an op's .json or .onnx file" : hint);
}

void refuse_as_onnx(std::string_view bytes, const std::string& label) {
  if (bytes.starts_with("version https://git-lfs"))
    bad_input("{} is not an ONNX model, but a Git LFS pointer to one: run `git lfs pull`", label);
  bad_input("{} is not an ONNX model: export or download it again", label);
}

void refuse_other_kinds(std::string_view bytes, const std::string& label) {
  const auto is = [&](std::initializer_list<std::string_view> endings) {
    return std::ranges::any_of(endings, [&](std::string_view ending) { return label.ends_with(ending); });
  };
  if (is({".onnx"})) refuse_as_onnx(bytes, label);
  if (is({".cpp", ".cc", ".cxx", ".c", ".cu", ".cl"}))
    bad_input("{0} is a source, and not an op: `autotune init {0}` writes a spec for it", label);
  if (is({".py", ".pt", ".pth", ".pt2"})) {
    bad_input(
        "{} is not an op: export the model to ONNX, or run it with torch.compile(model, "
        "backend=\"autotune\")",
        label);
  }
  if (is({".npy", ".safetensors"}))
    bad_input("{0} holds tensors, and is not an op: `autotune run OP --input {0}` takes it", label);
}

}  // namespace autotune::driver
