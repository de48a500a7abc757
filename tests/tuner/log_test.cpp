#include "tuner/log/log.h"

#include <filesystem>
#include <fstream>
#include <thread>

#include "fake_problem.h"
#include "runtime/system/files.h"
#include "tuner/log/relatives.h"
#include "tuner/log/sqlite.h"
#include "tuner/recorded/json_logs.h"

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

// All that a search can learn from the log.
std::string everything_in(const Log& log) {
  std::string text;
  for (const Subject& subject : log.subjects()) {
    text += subject.op_id + subject.family;
    for (const double size : subject.sizes) text += std::to_string(size);
    for (const Knob& knob : subject.knobs) {
      text += fmt::format("{} {} {}", knob.name, knob.initial, knob.kind == KnobKind::Tiling);
      for (const Value& value : knob.values) text += to_text(value);
    }
    for (const Trial& trial : log.trials(subject.key)) text += trial.run + format_json_record(subject, trial);
  }
  return text;
}

TEST_CASE("a clear winner of a near op becomes the default") {
  const Space space = kernel_like_space();
  const Knob& knob = space.knobs().front();
  Point changed = space.default_point();
  changed[0] = (changed[0] + 1) % std::ssize(knob.values);
  REQUIRE(space.allows(changed));
  const Subject known{"known", "key", "id", "family", "cpu", 2, {100, 64}, space.knobs()};

  const auto learnt = [&](double winner_ns, const std::vector<double>& sizes, int threads) {
    const Trial usual{.phase = Phase::Final,
                      .config = space.config(space.default_point()),
                      .is_default = true,
                      .time_ns = 100};
    const Trial winner{.phase = Phase::Final, .config = space.config(changed), .time_ns = winner_ns};
    const ScratchFolder folder;
    Log log(folder / "search.db");
    const std::vector<const Trial*> trials{&usual, &winner};
    log.record({.uid = "run", .subject = known}, trials);
    return learnt_default(log, {"new", "other", "id2", "family", "cpu", threads, sizes, space.knobs()},
                          space);
  };
  CHECK((learnt(80, {150, 64}, 2) == space.canonical(changed)));
  CHECK_FALSE(learnt(98, {150, 64}, 2).has_value());
  CHECK_FALSE(learnt(80, {500, 64}, 2).has_value());
  CHECK_FALSE(learnt(80, {150, 64}, 1).has_value());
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
      .execute("CREATE TABLE later (x); PRAGMA user_version = 3");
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

TEST_CASE("a log of the first release is read as it is, and a writer upgrades it whole") {
  const ScratchFolder folder;
  const std::string path = folder / "search.db", original = "tests/driver/cli/format1/store/search.db";
  std::filesystem::copy_file(original, path);
  const std::string before = everything_in(Log(path, Log::Access::Read));
  CHECK(try_read_file(path) == try_read_file(original));

  std::vector<std::jthread> writers(4);
  for (std::jthread& writer : writers) writer = std::jthread([&] { CHECK(!Log(path).set_aside()); });
  writers.clear();
  const Log log(path, Log::Access::Read);
  CHECK_NOTHROW(log.check());
  CHECK(everything_in(log) == before);
  sqlite::Database(path, sqlite::Database::Mode::Existing)
      .execute("UPDATE results SET time_ns = 1 WHERE id = 2");
  CHECK_THROWS_WITH(everything_in(log), doctest::Contains("damaged"));
}

// With AUTOTUNE_TEST_EVERY_FAULT set, it flips a bit of every byte that is not 0.
TEST_CASE("a flipped bit is noticed, or changes nothing that a search reads") {
  const ScratchFolder folder;
  const std::string path = folder / "search.db";
  std::filesystem::copy_file("tests/driver/cli/format1/store/search.db", path);
  const std::string sound = everything_in(Log(path));
  const std::string bytes = *try_read_file(path);
  const std::size_t stride = std::getenv("AUTOTUNE_TEST_EVERY_FAULT") != nullptr ? 1 : 37;
  int noticed = 0, harmless = 0;
  for (std::size_t at = 0; at < bytes.size(); at += stride) {
    if (bytes[at] == 0) continue;
    std::string flipped = bytes;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
    try {
      const bool is_same = everything_in(Log(Log::Image{flipped, "flipped"})) == sound;
      CHECK_MESSAGE(is_same, "at byte ", at);
      ++harmless;
    } catch (const Error&) {
      ++noticed;
    }
  }
  CHECK(noticed > harmless);
  if (stride == 1) MESSAGE(noticed, " noticed, ", harmless, " harmless");
}

TEST_CASE("a row that is changed or lost costs no other, and writing to it does not hide the damage") {
  for (const auto& [damage, left] : {std::pair("UPDATE results SET time_ns = 1 WHERE id = 2", 4),
                                     {"DELETE FROM results WHERE id = 2", 4},
                                     {"UPDATE runs SET seed = 9 WHERE uid = 'second'", 3},
                                     {"UPDATE subjects SET threads = 9 WHERE key = 'key'", 0}}) {
    CAPTURE(damage);
    const ScratchFolder folder;
    const std::string path = folder / "search.db";
    Log log(path), other_process(path);
    record_trials(log, {.key = "key"}, 3, "first");
    record_trials(log, {.key = "key"}, 2, "second");
    record_trials(log, {.key = "other"}, 7, "third");
    sqlite::Database(path, sqlite::Database::Mode::Existing).execute(damage);
    record_trials(log, {.key = "key"}, 2, "second", 50);

    Log importer(folder / "importer.db");
    CHECK_THROWS_WITH(importer.merge(Log(path, Log::Access::Inspect)), doctest::Contains("damaged"));
    for (const Log* one : {&importer, &log}) {
      CHECK(one->trials("key").size() == left);
      CHECK(one->trials("other").size() == 7);
    }
    CHECK(log.set_aside());
    record_trials(other_process, {.key = "later"}, 1, "fourth");
    CHECK(log.trials("later").size() == 1);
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
