#include "driver/measure/meters.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <thread>

#include "driver/core/folders.h"

namespace autotune::driver {
namespace {

TEST_CASE("energy is the sum over packages, whose counters wrap") {
  const ScratchFolder powercap;
  const auto write_zone = [&](const char* zone, const char* name, const char* microjoules) {
    const std::string folder = powercap.path() + "/" + zone;
    write_build_file(folder + "/name", name);
    write_build_file(folder + "/energy_uj", microjoules);
    write_build_file(folder + "/max_energy_range_uj", "10000000\n");
  };
  CHECK_FALSE(Meters(Meters::Of::Cpu, powercap.path()).has("energy"));
  write_zone("intel-rapl:0", "package-0\n", "1000000\n");
  write_zone("intel-rapl:0:0", "core\n", "0\n");
  write_zone("intel-rapl:1", "package-1\n", "9000000\n");
  Meters meters(Meters::Of::Cpu, powercap.path());
  meters.start();
  write_zone("intel-rapl:0", "package-0\n", "4000000\n");
  write_zone("intel-rapl:0:0", "core\n", "2000000\n");
  write_zone("intel-rapl:1", "package-1\n", "2000000\n");
  std::this_thread::sleep_for(std::chrono::duration<double>(kShortestCpuEnergySeconds));
  const std::vector<Reading> readings = meters.stop(2);
  REQUIRE(std::ranges::count(readings, "energy", &Reading::name) == 1);
  CHECK(readings.back().value == doctest::Approx(3));
}

}  // namespace
}  // namespace autotune::driver
