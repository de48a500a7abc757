// What another tool's search made least or greatest, where that was not the time.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tuner/recorded/recording.h"

namespace autotune::tuner {

enum class Goal { Least, Greatest };

// No format records this, so it goes by the usual names and units: energy, J, GFLOP/s. Nothing for others.
std::optional<Goal> usual_goal(const Objective& objective);

// In nanoseconds. Nothing for what is no unit of time.
std::optional<double> time_unit_ns(std::string_view unit);
bool is_name_of_time(std::string_view name);

// Lower case, without blanks.
std::string plain_name(std::string_view text);

}  // namespace autotune::tuner
