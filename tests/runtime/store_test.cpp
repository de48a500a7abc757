#include <doctest/doctest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <set>
#include <thread>

#include "runtime/load/abi_check.h"
#include "runtime/load/loaded_build.h"
#include "runtime/system/thread_pool.h"
#include "toy_store.h"

namespace autotune {
namespace {

std::int64_t served_bias(const Store& store, const BuildRequest& request = {}) {
  return load_build(store, "layers.0/Toy", request)->routes.at(0).knobs.at(0);
}

template <typename Body>
bool succeeds_in_child(Body body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(body() ? 0 : 1);
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST_CASE("hashes are frozen") {
  CHECK(hash_text("") == "99aa06d3014798d86001c324468d497f");
  CHECK(Hasher().add("ab").add("c").hex() != Hasher().add("a").add("bc").hex());
}

TEST_CASE("an op is found by id, name or alias, in a private store") {
  ToyStore toy;
  const Manifest manifest = toy.store.commit(toy.draft({1, 2}));
  for (const char* label : {manifest.op.id.c_str(), "layers.0/Toy", "layers_0_toy"}) {
    CHECK(toy.store.resolve(label) == manifest.op.id);
  }
  CHECK_FALSE(toy.store.resolve("../kernels"));
  CHECK(write_manifest(*toy.store.build(manifest.op.id, manifest.build.id)) == write_manifest(manifest));
  for (const auto& entry : std::filesystem::recursive_directory_iterator(toy.store.root())) {
    CHECK((static_cast<unsigned>(entry.status().permissions()) & 077) == 0);
  }

  toy.store.add_name({hash_text("another op"), "layers/0.Toy"}, "layers_0_toy");
  CHECK_THROWS_AS(toy.store.resolve("layers_0_toy"), Error);
  CHECK(toy.store.resolve("layers.0/Toy") == manifest.op.id);
}

TEST_CASE("remarks are kept with an op that has no build") {
  const ToyStore toy;
  const std::string id = hash_text("untuned");
  CHECK_FALSE(toy.store.remark(id, "../note"));
  toy.store.put_remark(id, "../note", "first");
  toy.store.put_remark(id, "../note", "two\nlines");
  toy.store.put_remark(id, "empty", "");
  CHECK(toy.store.remark(id, "../note") == "two\nlines");
  CHECK(toy.store.remark(id, "empty") == "");

  const std::string path =
      fmt::format("{}/kernels/{}/remarks/{}", toy.store.root(), id, hash_text("../note"));
  publish_file(path, *try_read_file(path) + "!");
  CHECK_FALSE(toy.store.remark(id, "../note"));
}

TEST_CASE("a manifest with any bit flipped, or cut anywhere, is damaged") {
  ToyStore toy;
  const std::string text = write_manifest(toy.store.commit(toy.draft({1})));
  const auto is_damaged = [](std::string_view changed) {
    try {
      read_manifest(changed);
      return false;
    } catch (const Error& error) {
      return error.kind() == ErrorKind::WorkFailed;
    }
  };
  for (std::size_t i = 0; i < text.size(); ++i) {
    std::string flipped = text;
    flipped[i] ^= static_cast<char>(1 << i % 8);
    REQUIRE(is_damaged(flipped));
    REQUIRE(is_damaged(text.substr(0, i)));
  }
}

TEST_CASE("a manifest of a later format is refused, and left as it is") {
  ToyStore toy;
  const Manifest manifest = toy.store.commit(toy.draft({1}));
  const std::string path =
      fmt::format("{}/kernels/{}/{}/manifest.json", toy.store.root(), manifest.op.id, manifest.build.id);
  const std::string head = R"({"format":2,"checksum":")";
  const std::string later = head + Hasher().add(head).add("[]").hex() + R"(","manifest":[]})" + "\n";
  publish_file(path, later);
  CHECK_THROWS_WITH(served_bias(toy.store), doctest::Contains("format 2"));
  CHECK_THROWS_WITH(toy.store.commit(toy.draft({2})), doctest::Contains("format 2"));
  CHECK(try_read_file(path) == later);
}

TEST_CASE("a damaged library gives way to the next rank, until a commit mends it") {
  ToyStore toy;
  const Manifest manifest = toy.store.commit(toy.draft({1, 2}));
  CHECK(served_bias(toy.store, {.rank = 2}) == 2);
  CHECK_THROWS_AS(served_bias(toy.store, {.rank = 3}), NotFoundError);
  publish_file(toy.store.library_path(manifest, manifest.buckets[0].ranking[0]), "truncated");
  CHECK_FALSE(toy.store.is_intact(manifest, manifest.buckets[0]));
  CHECK(served_bias(toy.store) == 2);
  CHECK(load_build(toy.store, manifest.op.id, {})->notes.at(0).ends_with("its checksum is wrong"));
  toy.store.commit(toy.draft({1, 2}));
  CHECK(served_bias(toy.store) == 1);
}

TEST_CASE("a library of another ABI version is not loaded, and gives way to the next rank") {
  ToyStore toy;
  Commit commit = toy.draft({1, 2});
  const std::string later = *try_read_file(LATER_TOY_KERNEL);
  commit.libraries[0] = later;
  const Manifest manifest = toy.store.commit(commit);
  CHECK(served_bias(toy.store) == 2);
  CHECK(load_build(toy.store, manifest.op.id, {})->notes.at(0).find("ABI version") != std::string::npos);
}

TEST_CASE("the ABI version is read from a file whatever its damage") {
  const std::string library = *try_read_file(TOY_KERNEL);
  CHECK(declared_abi_version(library) == AUTOTUNE_KERNEL_ABI_VERSION);
  CHECK(declared_abi_version(*try_read_file(LATER_TOY_KERNEL)) == AUTOTUNE_KERNEL_ABI_VERSION + 1);
  CHECK_FALSE(declared_abi_version(""));
  CHECK_FALSE(declared_abi_version(library.substr(0, library.size() / 2)));
  std::size_t still_read = 0;
  for (std::size_t at = 0; at < library.size(); ++at) {
    std::string changed = library;
    changed[at] = static_cast<char>(~changed[at]);
    still_read += declared_abi_version(changed) == AUTOTUNE_KERNEL_ABI_VERSION ? 1 : 0;
  }
  CHECK(still_read > library.size() / 2);
  CHECK(still_read < library.size());
}

TEST_CASE("the build is the best that can run, at the nearest thread count") {
  ToyStore toy;
  const auto commit_build = [&](int bias, int threads, std::vector<std::string> features) {
    Commit commit = toy.draft({bias}, std::to_string(bias));
    commit.build.threads = threads;
    commit.build.features = std::move(features);
    toy.store.commit(commit);
  };
  commit_build(9, 1, {"avx9000"});
  CHECK_THROWS_WITH(served_bias(toy.store), doctest::Contains("lacks: avx9000"));
  commit_build(1, 1, host_cpu().features);
  commit_build(8, 8, {});
  if (!host_cpu().features.empty()) commit_build(2, 1, {});
  CHECK(served_bias(toy.store, {.threads = 1}) == 1);
  CHECK(served_bias(toy.store, {.threads = 2}) == 1);
  CHECK(served_bias(toy.store, {.threads = 4}) == 8);
}

TEST_CASE("a commit replaces its bucket and removes its old libraries, but a provisional one gives way") {
  ToyStore toy;
  const Manifest first = toy.store.commit(toy.draft({1}));
  Commit provisional = toy.draft({2});
  provisional.bucket.provisional = true;
  toy.store.commit(provisional);
  CHECK(served_bias(toy.store) == 1);
  CHECK(toy.store.commit(toy.draft({3})).buckets.size() == 1);
  CHECK(served_bias(toy.store) == 3);
  CHECK_FALSE(try_read_file(toy.store.library_path(first, first.buckets[0].ranking[0])));
}

TEST_CASE("a commit that cannot write leaves the old result") {
  ToyStore toy;
  toy.store.commit(toy.draft({1}));
  CHECK(succeeds_in_child([&] {
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{100, 100};
    setrlimit(RLIMIT_FSIZE, &limit);
    try {
      toy.store.commit(toy.draft({2}));
    } catch (const Error& error) {
      return error.kind() == ErrorKind::Unavailable;
    }
    return false;
  }));
  CHECK(served_bias(toy.store) == 1);
}

TEST_CASE("racing writers lose no bucket, and a reader always finds a kernel") {
  ToyStore toy;
  toy.store.commit(toy.draft({0}));
  std::atomic<int> finished = 0;
  std::vector<std::jthread> writers;
  for (int writer = 1; writer <= 3; ++writer) {
    std::vector<Commit> commits = {toy.draft({writer}), toy.draft({10 + writer}), toy.draft({20 + writer})};
    commits[0].bucket.tuned_at = {writer};
    writers.emplace_back([&, commits] {
      for (const Commit& commit : commits) toy.store.commit(commit);
      ++finished;
    });
  }
  while (finished < 3) REQUIRE(load_build(toy.store, "layers.0/Toy", {})->notes.empty());
  CHECK(toy.store.builds(hash_text("toy")).at(0).buckets.size() == 4);
}

TEST_CASE("the CPU's levels nest, and this machine has the first") {
  const auto v3 = *cpu_level_features("x86-64-v3"), v4 = *cpu_level_features("x86-64-v4");
  CHECK(std::includes(v4.begin(), v4.end(), v3.begin(), v3.end()));
  CHECK(std::count(v3.begin(), v3.end(), "avx512f") == 0);
  CHECK_FALSE(cpu_level_features("x86-64-v5"));
#ifdef __x86_64__
  CHECK(missing_cpu_features(*cpu_level_features("x86-64")).empty());
  CHECK(host_cpu().has("avx2") == (__builtin_cpu_supports("avx2") != 0));
  CHECK(host_cpu().has("avx512bw") == (__builtin_cpu_supports("avx512bw") != 0));
  CHECK_FALSE(missing_cpu_features(*cpu_level_features("aarch64")).empty());
#elif defined(__aarch64__)
  CHECK(missing_cpu_features(*cpu_level_features("aarch64")).empty());
  CHECK_FALSE(missing_cpu_features(*cpu_level_features("x86-64")).empty());
#endif
  CHECK(succeeds_in_child([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    return sched_setaffinity(0, sizeof one, &one) == 0 && usable_cores() == 1;
  }));
}

std::vector<pid_t> threads_of_tasks(int threads, int count) {
  std::vector<pid_t> ids(count);
  const AutotuneKernelContext context = cpu_context(threads, TeamSize::Fixed);
  context.parallel_for(
      context.pool, count,
      [](void* list, autotune_i32 index) { static_cast<pid_t*>(list)[index] = gettid(); }, ids.data());
  return ids;
}

TEST_CASE("no more threads run than the process has cores, also after it has lost some") {
  const std::vector<pid_t> ids = threads_of_tasks(usable_cores() + 3, usable_cores() + 3);
  CHECK(std::ranges::count(ids, 0) == 0);
  CHECK(std::set(ids.begin(), ids.end()).size() == usable_cores());
  CHECK(succeeds_in_child([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one) != 0) return false;
    for (int call = 0; call < 64; ++call) threads_of_tasks(2, 2);
    return threads_of_tasks(2, 2) == std::vector{gettid(), gettid()};
  }));
}

TEST_CASE("a task stays on its thread, and the first is the caller" * doctest::skip(usable_cores() < 2)) {
  REQUIRE(thread_runtime_path() != nullptr);
  const std::vector<pid_t> ids = threads_of_tasks(2, 5);
  CHECK(ids == std::vector<pid_t>{gettid(), ids[1], gettid(), ids[1], gettid()});
  CHECK(ids[1] != gettid());
  threads_of_tasks(3, 3);
  CHECK(threads_of_tasks(2, 5) == ids);
}

TEST_CASE("the pool survives a fork, and serves callers at once" * doctest::skip(usable_cores() < 2)) {
  const auto runs_on_two = [] {
    const std::vector<pid_t> ids = threads_of_tasks(2, 2);
    return ids[0] == gettid() && ids[1] != 0 && ids[1] != gettid();
  };
  REQUIRE(runs_on_two());
  CHECK(succeeds_in_child(runs_on_two));
  CHECK(runs_on_two());
  std::atomic<int> good = 0;
  {
    std::jthread callers[4];
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int call = 0; call < 10; ++call) good += runs_on_two() ? 1 : 0;
      });
    }
  }
  CHECK(good == 40);
}

}  // namespace
}  // namespace autotune
