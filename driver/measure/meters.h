// What the machine counts while a kernel runs: energy, and the processor's events.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "driver/core/stopwatch.h"

namespace autotune::driver {

// Energy is counted in steps, so it is read only over so long.
inline constexpr double kShortestCpuEnergySeconds = 0.02;
inline constexpr double kShortestGpuEnergySeconds = 0.5;

struct Reading {
  std::string name;
  double value = 0;  // for one call: joules, milliseconds of `cpu_time`, or a count

  void fields(auto& visit) { visit(name, value); }
};

// Of every meter, whether or not this machine has it.
std::vector<std::string> meter_names();

// Those that this machine gives. They count the threads that start after this does.
class Meters {
 public:
  enum class Of { Cpu, Gpu };

  explicit Meters(Of device = Of::Cpu, const std::string& powercap_folder = "/sys/class/powercap");

  bool has(const std::string& name) const;
  void start();
  std::vector<Reading> stop(double calls) const;

 private:
  struct Meter {
    std::string name;
    std::function<double()> read;
    double wraps_at = 0;
    double shortest_seconds = 0;
    double at_start = 0;
  };

  void add_events();
  void add_packages(const std::string& powercap_folder);
  void add_gpu();

  std::vector<Meter> meters_;  // those of one name add up
  Stopwatch since_start_;
};

}  // namespace autotune::driver
