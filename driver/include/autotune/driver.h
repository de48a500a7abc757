// Builds, reads, compiles and tunes ops: what the `autotune` command does, in your process. Needs C++20.
//
// It prints nothing, handles no signal and loads no compiler: compilers and candidates run in worker
// processes. Any number of threads may call at once, also with one Op and one store. Callbacks run on the
// thread that made the call; an exception from one ends the call and reaches the caller as it is.
//
// Later releases only add to this header, and add fields only at a struct's end.
#ifndef AUTOTUNE_DRIVER_H
#define AUTOTUNE_DRIVER_H

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace autotune::api {

const char* version();

// Each kind's number is the command's exit code, except that Internal exits with 1.
enum class ErrorKind {
  WorkFailed = 1,   // no correct candidate, or a config that does not compile
  BadInput = 2,     // an op or an option is wrong
  Unavailable = 3,  // the machine lacks something, such as a device or a writable store
  Internal = 4,     // a bug in autotune
  Interrupted = 130,
};

// What every function here throws.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message);
  ~Error() override;
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

enum class DType { F64, F32, F16, BF16, I64, I32, I16, I8, U8, Bool, U16, U32, U64 };

// A number, or an expression over symbols such as "B*T".
using Size = std::variant<std::int64_t, std::string>;
using Shape = std::vector<Size>;

// The values of symbols. The i-th values of all the symbols go together, and a single value goes with each.
using Dims = std::map<std::string, std::vector<std::int64_t>>;

struct Symbol {
  std::string name;
  std::int64_t min = 1;
  std::int64_t max = 1;
};

struct TensorInfo {
  std::string name;
  DType dtype = DType::F32;
  Shape shape;
  Shape strides;  // in elements
  bool constant = false;
};

// Dense and row-major.
struct Tensor {
  DType dtype = DType::F32;
  std::vector<std::int64_t> shape{};
  std::vector<std::byte> bytes{};
};

struct ReadOptions {
  Dims dims{};                                 // sizes that an ONNX model's ranges must hold
  std::map<std::string, Tensor> inputs{};      // those that decide an ONNX model's shapes
  std::vector<std::string> compile_options{};  // for a kernel spec, whose id covers their -D and -I
};

// What is to be computed. It never changes, and copies share it.
class Op {
 public:
  // A graph, a kernel spec, a T1 file or an ONNX model: the content says which.
  static Op read(const std::string& path, const ReadOptions& options = {});
  // The same from memory. `path` names it in messages, and the files that it refers to are relative to that.
  static Op parse(std::string_view bytes, const std::string& path = "op", const ReadOptions& options = {});

  const std::string& name() const;
  const std::string& id() const;  // for autotune_open()
  std::vector<Symbol> symbols() const;
  std::vector<TensorInfo> inputs() const;  // those that a call takes
  std::vector<TensorInfo> outputs() const;

 private:
  friend struct Access;
  struct State;
  explicit Op(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  std::shared_ptr<const State> state_;
};

// A tensor of one Graph.
class Value {
 public:
  DType dtype() const;
  Shape shape() const;

 private:
  friend class Graph;
  struct State;
  explicit Value(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  std::shared_ptr<const State> state_;
};

// Text is an expression over symbols, and std::nullopt leaves an optional operand out.
using Operand = std::variant<std::int64_t, double, bool, std::string, Value, std::nullopt_t>;
using Scalar = std::variant<std::int64_t, double, bool, std::string>;

// A node's keyword argument: {"dim", -1}, {"dtype", DType::F16}, {"shape", {"T", 8, -1}}.
struct Key {
  Key(std::string key, Scalar scalar) : name(std::move(key)), value(std::move(scalar)) {}
  Key(std::string key, DType dtype) : name(std::move(key)), value(dtype) {}
  Key(std::string key, Shape list) : name(std::move(key)), value(std::move(list)) {}
  Key(std::string key, std::initializer_list<Size> list) : name(std::move(key)), value(Shape(list)) {}

  std::string name;
  std::variant<Scalar, DType, Shape> value;
};

struct InputOptions {
  std::optional<Shape> strides{};
  bool constant = false;
  std::optional<std::pair<double, double>> range{};  // of the samples that tuning makes
};

struct OutputOptions {
  std::optional<Shape> strides{};
  std::optional<std::string> into{};  // the name of the input to write over
};

// Builds an op with the ops and keys of the JSON form, and gives it the same id. Each call is checked as it
// is made. One thread at a time may use a Graph.
class Graph {
 public:
  explicit Graph(const std::string& name);
  Graph(Graph&&) noexcept;
  Graph& operator=(Graph&&) noexcept;
  ~Graph();

  void symbol(const Symbol& symbol);
  Value input(const std::string& name, DType dtype, const Shape& shape, const InputOptions& options = {});
  // Data that is committed with the op, and that calls do not pass.
  Value embed(const std::string& name, Tensor tensor);
  Value node(std::string_view op, const std::vector<Operand>& operands, const std::vector<Key>& keys = {});
  void output(const std::string& name, const Value& value, const OutputOptions& options = {});
  // The graph is spent afterwards.
  Op finish();

 private:
  struct State;
  State& state();
  std::unique_ptr<State> state_;
};

// The fields are the command's options of the same names, with the same defaults.
struct Settings {
  std::string store{};
  std::string target{};
  int threads = 0;
  bool force_unknown = false;
  bool cold_cache = false;
  std::vector<std::string> compile_options{};
  std::optional<double> timeout_seconds{};
  std::string output_path{};

  // Polled many times a second. True ends the call with ErrorKind::Interrupted, and keeps the trials so far.
  std::function<bool()> cancelled{};
  // Something that a user should know, such as a wait for another search.
  std::function<void(const std::string&)> on_note{};

  bool same_bits = false;
};

using Config = std::map<std::string, Scalar>;

struct CompileOptions {
  std::string config = "best";  // or "default", "rank:2", "random:7", "UNROLL=4,..."
  Dims dims{};                  // the sizes that the config should suit
};

struct Compiled {
  std::string library;  // the bytes of a shared library with the ABI of <autotune/kernel_abi.h>
  Config config;
  std::string origin;  // of the config: "rank:1", "default"...
  std::string target;
  int threads = 1;
  std::string folder;  // its sources, under Settings::output_path
};

// Builds one config. It times and commits nothing.
Compiled compile(const Op& op, const Settings& settings = {}, const CompileOptions& options = {});

// The same for each op, several at once. The first failure ends the call.
std::vector<Compiled> compile(const std::vector<Op>& ops, const Settings& settings = {},
                              const CompileOptions& options = {});

// What a graph compiler wrote, as text. One that the stage does not build may be empty.
struct Sources {
  std::string name;
  std::string tiling_def;
  std::string host_tiling;
  std::string kernel;
  std::string tiling{};       // a config: a JSON object, or NAME=VALUE pairs
  std::string stage = "all";  // or "host" or "device"
};

// Builds them as they are. The store answers for sources that it has built before, and `origin` is then
// "cache".
Compiled compile_sources(const Sources& sources, const Settings& settings = {});

struct LogEntry {
  std::string config;
  double time = 0;
};

// The best `topn` lines of a text log of CONFIG # TIME, as `autotune select` ranks them; 0 is all. Where the
// log ends by timing its leaders again, those lines alone count. Empty if every config failed.
std::vector<LogEntry> select(std::string_view log, int topn = 5);

struct Failures {
  int compile = 0;
  int crash = 0;
  int timeout = 0;
  int wrong = 0;
};

struct Progress {
  std::string name;  // of the op, or of the piece of a model, that is being searched
  std::map<std::string, std::int64_t> dims;
  bool final_round = false;
  int trials = 0;
  Failures failed;
  double seconds = 0;
  double fraction = 0;    // of the budget or the trials, whichever is further along
  double default_ns = 0;  // NaN until it is known, and so is the next
  double best_ns = 0;
};

struct RankedKernel {
  Config config;
  bool is_default = false;
  double time_ns = 0;
  double low_ns = 0;  // a 95% interval
  double high_ns = 0;
  std::string library;  // its path in the store
};

struct Result {
  std::string name;
  std::string op_id;
  std::string target;
  int threads = 1;
  std::map<std::string, std::int64_t> dims;
  bool cached = false;
  int trials = 0;
  double seconds = 0;
  Failures failed;
  double default_ns = 0;
  std::vector<RankedKernel> top;  // the best first
  std::string json;               // all that `autotune tune --json` prints
};

struct TuneOptions {
  std::optional<int> topn{};
  std::optional<double> budget_seconds{};
  std::optional<int> trials{};
  bool force = false;
  // "model" and 0 unless set. One that the committed result was not searched with starts a search.
  std::optional<std::string> strategy{};
  std::optional<std::uint64_t> seed{};
  Dims dims{};

  std::function<void(const Progress&)> on_progress{};  // never called while a kernel is timed
  std::function<void(const Result&)> on_result{};      // as soon as each is committed
};

// Searches and commits, or answers from the store: one result for each bucket of sizes. A model that is cut
// gives its pieces' results, then its own. Searches on one machine take turns, so that they do not disturb
// each other's times.
std::vector<Result> tune(const Op& op, const Settings& settings = {}, const TuneOptions& options = {});

// The same for each op in turn, with all their results in that order.
std::vector<Result> tune(const std::vector<Op>& ops, const Settings& settings = {},
                         const TuneOptions& options = {});

}  // namespace autotune::api

#endif
