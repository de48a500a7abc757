#include <unistd.h>

#include <algorithm>

#include "codegen/graph/names.h"
#include "driver/cli/command.h"
#include "driver/cli/print.h"
#include "driver/op/read_op.h"
#include "driver/result.h"
#include "runtime/base/error.h"

namespace autotune::cli {
namespace {

std::vector<driver::TuneResult> committed_results(const Store& store, const std::string& op_id) {
  std::vector<std::string> notes;
  std::vector<driver::TuneResult> results;
  for (Manifest& manifest : store.builds(op_id, &notes)) {
    std::ranges::sort(manifest.buckets, {}, &Bucket::tuned_at);
    for (const Bucket& bucket : manifest.buckets) {
      driver::TuneResult result = driver::read_result(store, manifest, bucket);
      if (store.is_intact(manifest, bucket)) {
        results.push_back(std::move(result));
      } else {
        notes.push_back(
            fmt::format("a committed kernel of {} is damaged; `autotune tune` makes it again", result.name));
      }
    }
  }
  std::ranges::for_each(notes, print_note);
  return results;
}

int show_ops(const Arguments& arguments) {
  const Store store(arguments.text("store").value_or(""));
  std::vector<driver::TuneResult> results;
  int exit_code = 0;
  if (arguments.operands.empty()) {
    for (const std::string& op_id : store.op_ids())
      std::ranges::move(committed_results(store, op_id), std::back_inserter(results));
    std::ranges::sort(results, {}, [](const auto& one) {
      return std::tie(one.name, one.op_id, one.target, one.threads, one.sizes);
    });
    if (results.empty()) print_note(fmt::format("nothing is committed in {}", store.root()));
  }
  for (const std::string& word : expand_folders(arguments.operands)) {
    const bool is_file = word == "-" || access(word.c_str(), F_OK) == 0;
    const auto op = is_file ? driver::read_op(word) : nullptr;
    const std::optional<std::string> op_id = op ? op->info().id : store.resolve(word);
    const std::size_t before = results.size();
    if (op_id) std::ranges::move(committed_results(store, *op_id), std::back_inserter(results));
    for (std::size_t i = before; op && i < results.size(); ++i) results[i].name = op->info().identifier;
    if (results.size() == before) {
      print_note(fmt::format("nothing is committed for {} in {}", codegen::quote_name(word), store.root()));
      exit_code = 1;
    }
  }
  for (driver::TuneResult& result : results) {
    result.cached = arguments.flag("json");  // in a table it would say nothing
    print_result(result, arguments.flag("json"));
  }
  return exit_code;
}

}  // namespace

Command show_command() {
  return {"show",  "List what is committed, for every op or for those given by file or name",
          "OP",    0,
          INT_MAX, {},
          show_ops};
}

}  // namespace autotune::cli
