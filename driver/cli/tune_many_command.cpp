// Ray's interface is Python's, so this process becomes the package's autotune._cluster.command.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "driver/cli/command.h"
#include "runtime/base/error.h"
#include "runtime/system/environment.h"

namespace autotune::cli {
namespace {

// It imports nothing from the working folder.
constexpr const char* kPythonProgram = R"(
import sys
sys.path = [folder for folder in sys.path if folder]
try:
    from autotune._cluster.command import main
except ImportError as error:
    print(f"autotune: error: {sys.executable} lacks the package ({error}): install autotune with its extra "
          "`ray`, or set AUTOTUNE_PYTHON to a Python that has it", file=sys.stderr)
    sys.exit(3)
sys.exit(main(sys.argv[1:]))
)";

// A mistake should not wait for a cluster.
void check_values(const Arguments& arguments) {
  settings_from(arguments);
  dims_from(arguments);
  arguments.integer("topn");
  arguments.integer("trials", 1);
  arguments.integer("retries");
  arguments.seconds("budget");
  arguments.seed();
}

int hand_over_to_python(const Arguments& arguments) {
  check_values(arguments);
  const std::string variable = environment_path("AUTOTUNE_PYTHON");
  const char* python = variable.empty() ? "python3" : variable.c_str();
  std::vector<std::string> words = {python, "-c", kPythonProgram};
  for (const auto& [name, values] : arguments.values) {
    for (const std::string& value : values) {
      if (name != "json") words.push_back(fmt::format("{}={}", name, value));
    }
  }
  if (arguments.flag("json")) words.emplace_back("json=true");
  words.emplace_back("--");
  words.insert(words.end(), arguments.operands.begin(), arguments.operands.end());

  std::vector<char*> pointers(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  execvp(python, pointers.data());
  fail(ErrorKind::Unavailable,
       "cannot start {}: {}; set AUTOTUNE_PYTHON to a Python that has autotune and Ray", python,
       std::strerror(errno));
}

}  // namespace

Command tune_many_command() {
  std::vector<Option> options = {
      {"address", "HOST:PORT", "the Ray cluster (default: $RAY_ADDRESS, or the one that this machine is in)"},
      {"retries", "N", "how often to start an op again when its worker is lost (default 3)"}};
  constexpr std::string_view kShared[] = {
      "topn",   "budget",  "trials",  "strategy", "seed",          "force",           "cache",    "input",
      "target", "threads", "timeout", "dim",      "force-unknown", "compile-options", "same-bits"};
  for (const Option& option : tune_command().options) {
    if (std::ranges::count(kShared, option.name) > 0) options.push_back(option);
  }
  return {"tune-many",
          "Tune ops on a Ray cluster, for each kind of hardware in it",
          "OP",
          0,
          INT_MAX,
          options,
          hand_over_to_python};
}

}  // namespace autotune::cli
