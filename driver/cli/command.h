// A command is a table of options and a function. Only parse.cpp knows the parser.
#pragma once

#include <climits>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "driver/core/buckets.h"
#include "driver/core/settings.h"
#include "driver/workload/read_op.h"

namespace autotune::driver {
struct TuneOptions;
}

namespace autotune::cli {

// Graph compilers pass flags in the environment, where every command that they start sees them. So only an
// option that says how to tune or compile may come from there: none that deletes, overwrites or picks files.
enum class Given { OnCommandLine, AlsoInEnvironment };

struct Option {
  std::string_view name;   // "num-prerun"; also read with underscores
  std::string_view value;  // its placeholder in the help; empty for a flag, which also takes true or false
  std::string_view help;
  Given given = Given::OnCommandLine;
};

// An option may be given many times: texts() has every value, and the others read the last. They throw
// BadInput, naming the option.
struct Arguments {
  std::vector<std::string> operands;
  std::map<std::string, std::vector<std::string>, std::less<>> values;

  std::vector<std::string> texts(std::string_view name) const;
  std::vector<std::string> list(std::string_view name) const;  // the words of all, split at commas
  std::optional<std::string> text(std::string_view name) const;
  bool flag(std::string_view name) const;
  std::optional<int> integer(std::string_view name, int least = 0, int most = INT_MAX) const;
  std::optional<double> number(std::string_view name) const;   // finite, and not negative
  std::optional<double> seconds(std::string_view name) const;  // "10", "500ms", "2m"
  std::optional<std::uint64_t> given_seed() const;
  std::uint64_t seed() const { return given_seed().value_or(0); }
};

std::optional<bool> parse_boolean(std::string_view text);

struct Command {
  std::string_view name;
  std::string_view summary;
  std::string_view operand;  // "OP"
  int least_operands = 0;
  int most_operands = 0;
  std::vector<Option> options;  // beside --store and --json, which every command takes
  // Returns the exit code. An autotune::Error is printed, and its kind gives the code.
  int (*run)(const Arguments&) = nullptr;
};

// Adds what settings_from() and dims_from() read: --target, --threads, --dim, --timeout and the like.
std::vector<Option> with_build_options(std::vector<Option> options);
// Adds what search_options_from() reads: --topn, --budget, --trials, --strategy and --seed.
std::vector<Option> with_search_options(std::vector<Option> options);
driver::TuneOptions search_options_from(const Arguments& arguments);
// The part of settings_from() that reading an op takes.
driver::Settings reading_settings(const Arguments& arguments);
// Ctrl-C cancels, and notes go to standard error.
driver::Settings settings_from(const Arguments& arguments);
driver::Dims dims_from(const Arguments& arguments);

inline constexpr Option kConfigOption{"config", "CONFIG",
                                      "best (the default), default, rank:N, random:SEED or KNOB=VALUE,..."};
inline constexpr Option kShapeInputOption{"input", "[NAME=]FILE",
                                          "the inputs that decide an ONNX model's shapes"};
inline constexpr Option kCompileOptionsOption{"compile-options", "FLAGS", "more flags for the compiler",
                                              Given::AlsoInEnvironment};
inline constexpr Option kCacheOption{"cache", "hot|cold",
                                     "cold rotates timed calls through more buffers than the caches hold",
                                     Given::AlsoInEnvironment};

inline constexpr std::string_view kGivenSourcesNeedSpec =
    "given sources are for `compile`, which searches them with --search and --spec or --candidates; other "
    "commands need a spec, and `autotune init KERNEL` writes one to start from";

// A folder stands for its .json and .onnx files, in order of name.
std::vector<std::string> expand_folders(const std::vector<std::string>& paths);

// The tensors of each FILE or NAME=FILE. One that has no name is kept under the empty name.
driver::GivenInputs read_inputs(const std::vector<std::string>& words);

// Reads an op as --input, --dim, --compile-options and --graph-name shape it.
std::unique_ptr<driver::Workload> op_from(const std::string& path, const Arguments& arguments);

// The same, where its bytes and its inputs have been read.
std::unique_ptr<driver::Workload> op_from(std::string_view bytes, const std::string& path,
                                          const driver::GivenInputs& inputs, const Arguments& arguments);

// Reads them all, so that a mistake in the last is not found minutes later.
std::vector<std::unique_ptr<driver::Workload>> ops_from(const std::vector<std::string>& paths,
                                                        const Arguments& arguments);
// Among several ops, a symbol need only belong to some.
driver::Dims dims_for(const driver::Workload& op, driver::Dims dims,
                      const std::vector<std::unique_ptr<driver::Workload>>& ops);

// Throws BadInput if `output` is one of the files that the command reads.
void refuse_to_overwrite(const std::string& output, const std::vector<std::string>& sources);
// A summary printed after such a file would become a part of it.
bool is_standard_output(const std::string& path);

bool interrupted();

// For the commands that list what a store holds: --target and --threads, each of which may be left out.
struct BuildFilter {
  explicit BuildFilter(const Arguments& arguments);
  bool admits(std::string_view built_for, int tuned_threads) const;

  std::string target;
  std::optional<int> threads;
};
inline constexpr Option kTargetFilterOption{"target", "TARGET", "only what was tuned for this target"};
inline constexpr Option kThreadsFilterOption{"threads", "N", "only what was tuned for this many threads"};
inline constexpr Option kRangeDimOption{"dim", "NAME=N", "as for tune, where it widens an ONNX model's range",
                                        Given::AlsoInEnvironment};

// In the order of the help. Each is defined in the file of its name.
Command tune_command();
Command tune_many_command();
Command compile_command();
Command init_command();
Command defer_command();
Command run_command();
Command check_command();
Command bench_command();
Command show_command();
Command log_command();
Command report_command();
Command export_command();
Command import_command();
Command pack_command();
Command gc_command();
Command select_command();
Command replay_command();
Command identify_command();
Command session_command();
Command doctor_command();
Command completion_command();
Command man_command();

std::vector<Command> all_commands();

}  // namespace autotune::cli
