// The files and flags with which a user's source is read and compiled.
#pragma once

#include <functional>

#include "driver/expression/expression.h"
#include "driver/op/op.h"
#include "driver/spec/source_files.h"

namespace autotune::driver {

// Under the include folder.
inline constexpr std::string_view kUserFolder = "user/";

inline constexpr std::string_view kForcedIncludeFlag = "-include";

// The user's files, with the headers that stand beside them. A pinned header that has changed is left out.
UserFiles lay_out_files(const SourceFiles& files, bool is_cuda, const std::vector<std::string>& options);

// A kernel that the user wrote, whose files are laid out beside its sources.
class UsersSource : public KernelSource {
 public:
  bool may_pass_target() const override;
};

// How Clang takes a source.
enum class Dialect {
  Cpp,
  C,
  OpenCl,
  BesideDevice,  // C++, with a device compiler's options; a shared header may say __host__ __device__
  CudaHost,      // a CUDA source, for its declarations and its host functions
  Nvrtc,         // a CUDA source, preprocessed as NVRTC would, which does not say what it reads
};
std::vector<std::string> clang_flags(Dialect dialect, const std::string& source,
                                     const std::vector<std::string>& options);
std::vector<std::string> users_nvrtc_flags(const std::vector<std::string>& options);

std::vector<std::string> users_opencl_flags(const std::vector<std::string>& options);

// The options that hold ${EXPRESSION}, with its value in that place. The functions above leave those out. One
// that is nothing else may give any number of flags. Throws BadInput if one would name a file.
std::vector<std::string> knob_flags(const std::vector<std::string>& options, const python::Scope& scope);
// With each knob's value in place of its name.
std::string entry_for(const std::string& entry, const tuner::Config& config);

// Joins `-I dir` and the like into single words.
std::vector<std::string> join_flag_values(const std::vector<std::string>& words);
// Drops -I and its like by their folders. Those that stay become single words.
std::vector<std::string> without_header_folders(const std::vector<std::string>& words,
                                                const std::function<bool(const std::string&)>& is_dropped);
bool is_link_flag(const std::string& flag);

// A knob's value as C++.
std::string macro_text(const tuner::Value& value);

}  // namespace autotune::driver
