// `store_lookup STORE OP FEW MANY` fills the stores FEW and MANY with 100 and 10,000 copies of a committed
// op, and times opening one by name. deployment.py runs it.
#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <random>

#include "runtime/base/hash.h"
#include "runtime/load/loaded_build.h"
#include "runtime/store/layout.h"
#include "runtime/store/manifest_json.h"

namespace autotune {
namespace {

namespace fs = std::filesystem;

constexpr int kOps[] = {100, 10000};

// Without the syncs of a commit, which would take minutes.
void write_quickly(const fs::path& path, const std::string& bytes) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
}

void fill(const Store& store, int ops, const Store& source, const Manifest& original) {
  fs::copy(source.root(), store.root(), fs::copy_options::recursive);
  Manifest copy = original;
  copy.buckets = {original.buckets.front()};
  copy.buckets.front().ranking.resize(1);
  const RankedKernel& kernel = copy.buckets.front().ranking.front();
  const std::string library = try_read_file(source.library_path(original, kernel)).value();
  for (int i = 1; i < ops; ++i) {
    copy.op.name = fmt::format("op_{}", i);
    copy.op.id = hash_text(copy.op.name);
    write_quickly(store.library_path(copy, kernel), library);
    write_quickly(layout::build_folder(store.root(), copy.op.id, copy.build.id) + "/manifest.json",
                  write_manifest(copy));
    write_quickly(fmt::format("{0}/names/{1}/{1}", store.root(), hash_text(copy.op.name)),
                  layout::name_file_text({copy.op.id, copy.op.name, write_signature(copy.op.signature)}));
  }
}

void measure(const Store& source, const std::string& op, const std::vector<Store>& stores) {
  constexpr int kRounds = 41, kOpens = 50;
  const Manifest original = load_build(source, op, {})->manifest;
  if (!original.op.values.empty()) bad_input("take an op that ships no values");
  for (int i = 0; i < 2; ++i) {
    if (!fs::exists(stores[i].root())) fill(stores[i], kOps[i], source, original);
  }
  std::mt19937 random(0);
  std::vector<double> times[2];
  for (int round = 0; round < 2 * kRounds; ++round) {
    const int i = round % 2;
    const auto start = std::chrono::steady_clock::now();
    for (int open = 0; open < kOpens; ++open)
      load_build(stores[i], fmt::format("op_{}", 1 + random() % (kOps[i] - 1)), {});
    times[i].push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
                       kOpens);
  }
  for (std::vector<double>& seconds : times) {
    std::ranges::sort(seconds);
    fmt::print("{}\n", seconds[kRounds / 2]);
  }
}

}  // namespace
}  // namespace autotune

int main(int argc, char** argv) try {
  using autotune::Store;
  if (argc != 5) autotune::bad_input("usage: store_lookup STORE OP FEW MANY");
  autotune::measure(Store(argv[1]), argv[2], {Store(argv[3]), Store(argv[4])});
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
