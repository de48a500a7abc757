// A worker's own side: the request loop and its limits.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace autotune::driver {

inline constexpr int kWorkerSocket = 3;
inline constexpr int kWorkerSharedFile = 4;

// Answers requests until the parent has gone, even in the middle of one. Then it removes `scratch_folder`
// and ends its whole process group.
[[noreturn]] void serve(const std::string& scratch_folder,
                        const std::function<std::string(std::string_view request)>& answer);

// As much of it as can be removed; links are not followed.
void remove_folder(const std::string& path);

// The size of this process's heap and private mappings; 0 if it cannot be read.
std::int64_t data_bytes();
// Allocations fail once the process has grown by this much from now.
void limit_memory_growth(std::int64_t bytes);
void lift_memory_limit();

}  // namespace autotune::driver
