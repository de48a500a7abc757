#include "driver/workers/runner.h"

int main(int argc, char** argv) {
  using namespace autotune::driver;
  serve_runs(argc > 2 ? argv[2] : "", {{"cpu", make_host_runner}});
}
