#include "tuner/space/problem.h"

#include <array>

namespace autotune::tuner {
namespace {

constexpr std::array<std::string_view, 5> kStatusNames = {"ok", "compile", "crash", "timeout", "wrong"};

}  // namespace

std::string_view status_name(Status status) { return kStatusNames[static_cast<std::size_t>(status)]; }

std::optional<Status> parse_status(std::string_view name) {
  for (std::size_t i = 0; i < kStatusNames.size(); ++i) {
    if (kStatusNames[i] == name) return static_cast<Status>(i);
  }
  return std::nullopt;
}

}  // namespace autotune::tuner
