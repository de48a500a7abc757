#include <algorithm>

#include "driver/cli/named_ops.h"
#include "driver/cli/print.h"
#include "driver/results/result.h"
#include "driver/workload/read_op.h"
#include "runtime/base/error.h"
#include "runtime/store/manifest_json.h"
#include "runtime/text/words.h"

namespace autotune::cli {
namespace {

// The sizes that --dim asks about, in the op's order; none if it names no symbol of the op.
std::vector<std::vector<std::int64_t>> asked_sizes(const Signature& signature, driver::Dims dims) {
  std::erase_if(dims, [&](const auto& dim) {
    return std::ranges::count(signature.symbols, dim.first, &Symbol::name) == 0;
  });
  std::vector<std::vector<std::int64_t>> points;
  if (dims.empty()) return points;
  for (const driver::SizeBucket& bucket : driver::plan_buckets(signature, dims))
    points.push_back(driver::in_symbol_order(signature, bucket.sizes));
  return points;
}

std::vector<driver::TuneResult> committed_results(const Store& store, const NamedOp& op,
                                                  const Arguments& arguments) {
  const BuildFilter filter(arguments);
  std::vector<std::string> notes;
  std::vector<driver::TuneResult> results;
  for (Manifest& manifest : store.builds(op.id, &notes)) {
    if (!filter.admits(manifest.build.target, manifest.build.threads)) continue;
    if (!op.signature.empty()) {
      manifest.op.name = op.name;
      manifest.op.signature = read_signature(op.signature);
    }
    std::ranges::sort(manifest.buckets, {}, &Bucket::tuned_at);
    const auto asked = asked_sizes(manifest.op.signature, dims_from(arguments));
    for (const Bucket& bucket : manifest.buckets) {
      const auto serves = [&](const auto& sizes) { return &find_bucket(manifest.buckets, sizes) == &bucket; };
      if (!asked.empty() && std::ranges::none_of(asked, serves)) continue;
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
      std::ranges::move(committed_results(store, {op_id}, arguments), std::back_inserter(results));
    std::ranges::sort(results, {}, [](const auto& one) {
      return std::tie(one.name, one.op_id, one.target, one.threads, one.sizes);
    });
    if (results.empty())
      print_note(fmt::format("nothing is committed in {}: run `autotune OP` first, or give --store DIR",
                             store.root()));
  }
  for (const std::string& word : expand_folders(arguments.operands)) {
    const std::size_t before = results.size();
    if (const auto op = op_named_by(word, store, arguments))
      std::ranges::move(committed_results(store, *op, arguments), std::back_inserter(results));
    if (results.size() == before) {
      print_note(
          fmt::format("nothing is committed for {} in {}: tune it, or run `autotune show` to list what is",
                      quote_name(word), store.root()));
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
  return {"show",
          "List what is committed, for every op or for those given by file or name",
          "OP",
          0,
          INT_MAX,
          {kTargetFilterOption,
           kThreadsFilterOption,
           {"dim", "NAME=N", "only the bucket that serves these sizes"},
           kShapeInputOption},
          show_ops};
}

}  // namespace autotune::cli
