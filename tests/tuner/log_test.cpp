#include "tuner/log.h"

#include <fstream>
#include <thread>

#include "fake_problem.h"
#include "runtime/system/files.h"
#include "tuner/relatives.h"
#include "tuner/sqlite.h"

namespace autotune::tuner {
namespace {

void record_trials(Log& log, const Subject& subject, int count, const std::string& uid,
                   double first_ns = 100) {
  std::vector<Trial> trials;
  trials.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) trials.push_back({.config = {{"a", i}}, .time_ns = first_ns + i});
  std::vector<const Trial*> pointers;
  pointers.reserve(trials.size());
  for (const Trial& trial : trials) pointers.push_back(&trial);
  log.record({.uid = uid, .subject = subject}, pointers);
}

TEST_CASE("a trial comes back from the log as it went in") {
  const ScratchFolder folder;
  const Subject subject{"x'); DROP TABLE results; --", "key", "id", "family", "cpu", 2, {3, 4},
                        kernel_like_space().knobs()};
  Trial trial{.config = {{"i", std::int64_t{1} << 60}, {"f", 0.1}, {"b", true}, {"s", std::string("é\"")}},
              .is_default = true,
              .time_ns = 12.5,
              .samples_ns = {12.25, 13},
              .resources = {{"registers", 40}}};
  const Trial* pointer = &trial;
  const Run run{.uid = "run", .subject = subject, .seed = ~std::uint64_t{0}, .spent = {.compile = 2}};
  Log(folder / "search.db").record(run, {&pointer, 1});

  Log log(folder / "search.db");
  const Trial read = log.trials("key").at(0);
  CHECK(read.config == trial.config);
  CHECK(read.samples_ns == trial.samples_ns);
  CHECK(read.resources == trial.resources);
  CHECK(read.is_default);
  CHECK(log.subjects().at(0).name == subject.name);
  CHECK(log.subjects().at(0).knobs.at(3).values == subject.knobs[3].values);
  CHECK(log.runs("key").at(0).seed == run.seed);
  CHECK(log.runs("key").at(0).spent.compile == 2);

  trial.verdict = {Status::Crash, "bad byte \xff"};
  log.record(run, {&pointer, 1});
  const sqlite::Database database(folder / "search.db", sqlite::Database::Mode::Existing);
  sqlite::Statement view(
      database, "SELECT count(*), op_name, status, time_ns, json_extract(config, '$.f') FROM trials");
  REQUIRE(view.step());
  CHECK(view.integer(0) == 1);
  CHECK(view.text(1) == subject.name);
  CHECK(view.text(2) == "crash");
  CHECK(std::isnan(view.real(3)));
  CHECK(view.real(4) == 0.1);
  CHECK(log.trials("key").at(0).verdict.message == "bad byte \xef\xbf\xbd");
}

TEST_CASE("a newer schema is refused untouched") {
  const ScratchFolder folder;
  sqlite::Database(folder / "search.db", sqlite::Database::Mode::Create)
      .execute("CREATE TABLE later (x); PRAGMA user_version = 2");
  const auto before = try_read_file(folder / "search.db");
  CHECK_THROWS_WITH(Log(folder / "search.db"), doctest::Contains("newer"));
  CHECK_THROWS_WITH(Log(folder / "search.db", Log::Access::Read), doctest::Contains("newer"));
  CHECK(try_read_file(folder / "search.db") == before);
}

TEST_CASE("a damaged log is set aside whole, wherever the damage lies") {
  const ScratchFolder folder;
  const std::string path = folder / "search.db";
  std::set<std::string> moved;
  for (const double intact_share : {0.0, 0.1, 0.8}) {
    {
      Log log(path);
      record_trials(log, {.key = "key"}, 2000, "first");
    }
    std::string bytes = *try_read_file(path);
    std::fill(bytes.begin() + static_cast<std::size_t>(intact_share * bytes.size()), bytes.end(), 'x');
    std::ofstream(path, std::ios::binary) << bytes;
    CHECK_THROWS_AS(Log(path, Log::Access::Read).trials("key"), Error);

    Log log(path);
    CHECK(log.trials("key").empty());
    record_trials(log, {.key = "key"}, 3, "second");
    CHECK(log.trials("key").size() == 3);
    REQUIRE(log.set_aside());
    CHECK(try_read_file(*log.set_aside()) == bytes);
    CHECK(moved.insert(*log.set_aside()).second);
  }
}

TEST_CASE("writers that race on a new log lose nothing") {
  const ScratchFolder folder;
  std::vector<std::jthread> writers;
  writers.reserve(8);
  for (int i = 0; i < 8; ++i) {
    writers.emplace_back([&, i] {
      Log log(folder / "search.db");
      record_trials(log, {.key = "key"}, 10, std::to_string(i));
    });
  }
  writers.clear();
  CHECK(Log(folder / "search.db").trials("key").size() == 80);
}

TEST_CASE("merging twice adds nothing, and erasing spares other keys") {
  const ScratchFolder folder;
  Log ours(folder / "ours.db");
  Log theirs(folder / "theirs.db");
  record_trials(ours, {.key = "shared"}, 2, "ours");
  record_trials(theirs, {.key = "shared"}, 3, "theirs");
  record_trials(theirs, {.key = "other"}, 4, "more");
  CHECK(ours.merge(theirs) == 7);
  CHECK(ours.merge(theirs) == 0);
  CHECK(ours.merge(ours) == 0);
  CHECK(ours.trials("shared").size() == 5);
  ours.erase("shared");
  ours.compact();
  CHECK(ours.subjects().size() == 1);
  CHECK(ours.trials("other").size() == 4);
}

TEST_CASE("relatives come nearest first") {
  const ScratchFolder folder;
  Log log(folder / "search.db");
  const std::vector<Knob> knobs = kernel_like_space().knobs();
  const std::vector<Subject> nearest_first = {
      {"", "stale build", "op", "softmax", "cpu", 1, {1024}, knobs},
      {"", "near shape", "op2", "softmax", "cpu", 1, {2048}, knobs},
      {"", "other device", "op", "softmax", "gpu", 1, {1024}, knobs},
      {"", "far shape", "op3", "softmax", "cpu", 1, {16}, knobs},
      {"", "similar op", "op4", "norm", "cpu", 1, {1024}, knobs},
      {"", "other knobs", "op5", "matmul", "cpu", 1, {1024}, {counting_knob("z", KnobKind::Tiling, 2)}},
      {"", "itself", "op", "softmax", "cpu", 1, {1024}, knobs}};
  for (const int i : {4, 1, 6, 3, 0, 5, 2})
    record_trials(log, nearest_first[i], 3, nearest_first[i].key, 1 + i);
  std::vector<double> order;
  for (const Prior& prior : find_relatives(log, nearest_first.back(), 10))
    order.push_back(prior.trials[0].time_ns);
  CHECK(order == std::vector<double>{1, 2, 3, 4, 5});
}

}  // namespace
}  // namespace autotune::tuner
