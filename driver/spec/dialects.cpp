#include "driver/spec/dialects.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "driver/core/flags.h"
#include "driver/spec/support_headers.h"
#include "driver/toolchain/cuda/nvrtc.h"
#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/system/environment.h"
#include "runtime/system/files.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

constexpr std::string_view kHeaderFolderFlags[] = {"-I", "-iquote", "-isystem", "-idirafter"};

// Empty if there is no toolkit: NVRTC alone is enough for a kernel that includes none of its headers.
std::string toolkit_headers() {
  const auto has_headers = [](const std::string& root) {
    return access((root + "/include/crt/host_config.h").c_str(), R_OK) == 0;
  };
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const std::string root = environment_path(variable); !root.empty())
      return has_headers(root) ? root + "/include" : "";
  }
  std::string root = "/usr/local/cuda";
  try {
    if (!has_headers(root)) root = parent_folder(parent_folder(nvrtc_info().path));
  } catch (const Error&) {
    return {};
  }
  return has_headers(root) ? root + "/include" : "";
}

bool sets_macro(const std::string& flag) { return flag.starts_with("-D") || flag.starts_with("-U"); }

bool follows_knobs(const std::string& flag) { return flag.find("${") != std::string::npos; }

void add_cuda_host_flags(std::vector<std::string>& flags) {
  // Clang's own search for a toolkit fails on those that are newer than it is.
  flags.insert(flags.end(), {"-xcuda", "--cuda-host-only", "-nocudainc", "-nocudalib",
                             "--cuda-path=/dev/null", "-Xclang", "-fcuda-allow-variadic-functions"});
  if (const std::string headers = toolkit_headers(); headers.empty()) {
    flags.insert(flags.end(), {"-include", std::string(kBareCudaHeader)});
  } else {
    flags.insert(flags.end(), {"-isystem" + headers, "-isystem" + headers + "/cccl", "-include",
                               "__clang_cuda_runtime_wrapper.h"});
  }
}

}  // namespace

UserFiles lay_out_files(const SourceFiles& files, bool is_cuda, const std::vector<std::string>& options) {
  UserFiles laid{support_headers(is_cuda)};
  for (const auto& [path, text] : files.texts) laid.texts[std::string(kUserFolder) + path] = text;
  for (const std::string& folder : files.include_folders)
    laid.include_folders.push_back(join_path(std::string(kUserFolder), folder));
  laid.include_folders.emplace_back(kStandInFolder);
  for (const auto& [path, file] : files.pinned_headers) {
    std::optional<std::string> text = try_read_file(file.path);
    if (text && hash_text(*text) == file.checksum)
      laid.texts[std::string(kUserFolder) + path] = std::move(*text);
  }
  for (const std::string& folder : files.library_folders) laid.link_flags.push_back("-L" + folder);
  std::ranges::copy_if(options, std::back_inserter(laid.link_flags), is_link_flag);
  return laid;
}

bool UsersSource::may_pass_target() const {
  const auto chooses_instructions = [](const auto& file) {
    const SourceScan scan = scan_source(file.second);
    return std::ranges::any_of(std::array{"target", "__target__", "asm", "__asm", "__asm__"},
                               [&](const char* word) { return scan.uses.contains(word); });
  };
  return !library_candidates(user_files()->link_flags).empty() ||
         std::ranges::any_of(user_files()->texts, chooses_instructions);
}

std::vector<std::string> clang_flags(Dialect dialect, const std::string& source,
                                     const std::vector<std::string>& options) {
  const bool is_c = dialect == Dialect::C, is_own = is_c || dialect == Dialect::Cpp;
  // Without -fno-finite-loops, a candidate that hangs could be compiled into one that seems to work.
  std::vector<std::string> flags = {
      "-std=c++20",          "-O3", "-fno-math-errno", "-fno-strict-aliasing", "-fno-finite-loops",
      "-ffunction-sections", "-w",  "-Wno-narrowing",  "-Wno-register"};
  if (dialect == Dialect::OpenCl) flags = {"-xcl", "-cl-std=CL2.0", "-w"};
  if (is_c) {
    flags.front() = "-std=gnu17";
    // GCC takes both, and much old code relies on that.
    flags.insert(flags.end(), {"-xc", "-Wno-implicit-int", "-Wno-implicit-function-declaration"});
  } else if (source.ends_with(".c") && dialect != Dialect::OpenCl) {
    flags.emplace_back("-Drestrict=__restrict");
  }
  if (is_own) flags.emplace_back("-fopenmp-simd");
  if (dialect == Dialect::CudaHost) add_cuda_host_flags(flags);
  if (dialect == Dialect::Nvrtc) flags.insert(flags.end(), {"-D__CUDACC__", "-D__CUDACC_RTC__"});
  if (dialect == Dialect::BesideDevice || dialect == Dialect::Nvrtc) {
    flags.insert(flags.end(), {"-D__host__=", "-D__device__="});
    if (const std::string headers = toolkit_headers(); !headers.empty())
      flags.insert(flags.end(), {"-isystem" + headers, "-isystem" + headers + "/cccl"});
  }
  std::ranges::copy_if(options, std::back_inserter(flags), [&](const std::string& flag) {
    if (follows_knobs(flag)) return false;
    if (flag.starts_with(kForcedIncludeFlag)) return dialect != Dialect::BesideDevice;
    if (!is_own) return sets_macro(flag) || flag.starts_with("-isystem") || flag.starts_with("-idirafter");
    if (flag.starts_with("-std=")) return is_c == (flag.find("++") == std::string::npos);
    return flag == "-fopenmp" || !is_link_flag(flag);
  });
  return flags;
}

std::vector<std::string> users_nvrtc_flags(const std::vector<std::string>& options) {
  const auto starts = [](const std::string& flag, std::initializer_list<std::string_view> prefixes) {
    return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return flag.starts_with(prefix); });
  };
  std::vector<std::string> flags = {"--device-as-default-execution-space", "-w"};
  if (const std::string headers = toolkit_headers(); !headers.empty())
    flags.insert(flags.end(), {"-I" + headers, "-I" + headers + "/cccl"});
  std::string standard = "--std=c++17";
  for (const std::string& flag : options) {
    if (flag.empty() || follows_knobs(flag)) continue;
    if (starts(flag, {"-std=", "--std="})) {
      standard = flag;
    } else if (flag.starts_with("-isystem")) {
      flags.push_back("-I" + flag.substr(std::string_view("-isystem").size()));
    } else if (flag.starts_with(kForcedIncludeFlag)) {
      flags.push_back("--pre-include=" + flag.substr(kForcedIncludeFlag.size()));
    } else if (flag != "-w" && !is_link_flag(flag) && !flag.starts_with("-O")) {
      flags.push_back(flag);  // NVRTC always optimises
    }
  }
  flags.push_back(standard);
  return flags;
}

std::vector<std::string> users_opencl_flags(const std::vector<std::string>& options) {
  std::vector<std::string> flags = {"-w"};
  std::ranges::copy_if(options, std::back_inserter(flags), [](const std::string& flag) {
    return !flag.empty() && !follows_knobs(flag) && !is_link_flag(flag) && !flag.starts_with("-O");
  });
  return flags;
}

std::vector<std::string> knob_flags(const std::vector<std::string>& options, const python::Scope& scope) {
  std::vector<std::string> flags;
  for (const std::string& option : options) {
    if (!follows_knobs(option)) continue;
    std::string flag;
    std::size_t at = 0;
    for (std::size_t open = 0; (open = option.find("${", at)) != std::string::npos;) {
      const std::size_t close = option.find('}', open);
      if (close == std::string::npos) bad_input("the option {} lacks a closing brace", quote_name(option));
      const python::Value value =
          python::Expression(option.substr(open + 2, close - open - 2)).evaluate(scope);
      flag += option.substr(at, open - at);
      flag += std::holds_alternative<std::string>(value) ? std::get<std::string>(value)
              : python::is_integer(value)                ? std::to_string(python::as_integer(value))
                                                         : macro_text(python::as_real(value));
      at = close + 1;
    }
    flag += option.substr(at);
    for (std::string& word :
         option.starts_with("${") ? join_flag_values(split_flags(flag)) : std::vector{flag}) {
      if (is_link_flag(word) || word.starts_with("-I") || word.starts_with("-i") || word.starts_with("@"))
        bad_input("a knob gives the option {}, but every config must read the same files", quote_name(word));
      if (word.starts_with("-arch") || word.starts_with("--gpu-architecture"))
        bad_input("a knob gives the option {}, but every config has the same target", quote_name(word));
      flags.push_back(std::move(word));
    }
  }
  return flags;
}

std::string entry_for(const std::string& entry, const tuner::Config& config) {
  const auto is_letter = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  std::string text;
  for (auto at = entry.begin(); at != entry.end();) {
    const auto end = std::max(std::find_if_not(at, entry.end(), is_letter), at + 1);
    const std::string word(std::exchange(at, end), end);
    text += config.contains(word) ? macro_text(config.at(word)) : word;
  }
  return text;
}

std::vector<std::string> join_flag_values(const std::vector<std::string>& words) {
  std::vector<std::string> flags;
  bool wants_value = false;
  for (const std::string& word : words) {
    if (wants_value) {
      flags.back() += word;
      wants_value = false;
      continue;
    }
    flags.push_back(word);
    wants_value = word == "-I" || word == "-D" || word == "-U" || word == "-L" || word == "-l" ||
                  word == "-isystem" || word == "-iquote" || word == kForcedIncludeFlag;
  }
  return flags;
}

std::vector<std::string> without_header_folders(const std::vector<std::string>& words,
                                                const std::function<bool(const std::string&)>& is_dropped) {
  std::vector<std::string> kept;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const auto* flag =
        std::ranges::find_if(kHeaderFolderFlags, [&](auto name) { return words[i].starts_with(name); });
    if (flag == std::end(kHeaderFolderFlags)) {
      kept.push_back(words[i]);
      continue;
    }
    const std::string folder =
        words[i] == *flag && i + 1 < words.size() ? words[++i] : words[i].substr(flag->size());
    if (!is_dropped(folder)) kept.push_back(std::string(*flag) + folder);
  }
  return kept;
}

bool is_link_flag(const std::string& flag) {
  return (flag.starts_with("-l") && flag != "-lineinfo") || flag.starts_with("-L") || flag == "-fopenmp";
}

std::string macro_text(const tuner::Value& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "1" : "0";
  std::string text = tuner::to_text(value);
  if (std::holds_alternative<double>(value) && text.find_first_of(".e") == std::string::npos) text += ".0";
  return text;
}

}  // namespace autotune::driver
