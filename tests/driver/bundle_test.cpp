// What export, import and gc do with models and remarks, and how a lead is judged.
#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "driver/bundle/export.h"
#include "driver/bundle/gc.h"
#include "driver/bundle/import.h"
#include "driver/core/folders.h"
#include "driver/jobs/lead_check.h"
#include "runtime/base/hash.h"
#include "runtime/store/layout.h"

namespace autotune::driver {
namespace {

namespace fs = std::filesystem;

// Nothing here loads its library, so any bytes will do.
std::string commit_op(const Store& store, const std::string& name,
                      const std::vector<std::string>& pieces = {}) {
  Commit commit{.op = {hash_text(name + " computes"), name},
                .build = {.id = hash_text("build"), .target = "cpu", .pieces = pieces},
                .bucket = {.ranking = {{}}},
                .libraries = {name}};
  return store.commit(std::move(commit)).op.id;
}

void make_old(const Store& store, const std::string& op_id) {
  for (const auto& entry : fs::recursive_directory_iterator(layout::op_folder(store.root(), op_id))) {
    const timespec long_ago[2] = {{1'500'000'000, 0}, {1'500'000'000, 0}};
    utimensat(AT_FDCWD, entry.path().c_str(), long_ago, 0);
  }
}

struct ModelStore {
  ModelStore() {
    store.put_remark(piece, "faster", "ours");
    store.put_remark(unbuilt, "faster", "theirs");
  }

  ScratchFolder folder;
  Store store{folder.path() + "/store"}, other{folder.path() + "/other"};
  std::string piece = commit_op(store, "piece"), lone = commit_op(store, "lone");
  std::string model = commit_op(store, "model", {piece}), unbuilt = hash_text("unbuilt");
};

TEST_CASE_FIXTURE(ModelStore, "an exported model brings its pieces, and they their remarks") {
  const ExportResult result = export_bundle({.store = store.root()}, {.to = other.root(), .ops = {{model}}});
  CHECK(result.skipped.empty());
  CHECK(other.op_ids().size() == 2);
  CHECK(other.resolve("model") == model);
  CHECK(other.is_intact(other.builds(model).at(0), other.builds(model).at(0).buckets.at(0)));
  CHECK(other.remark(piece, "faster") == "ours");

  export_bundle({.store = store.root()}, {.to = other.root()});
  CHECK(other.op_ids() == store.op_ids());
  CHECK(other.remark(unbuilt, "faster") == "theirs");
}

TEST_CASE_FIXTURE(ModelStore, "import keeps the store's own remarks, and takes no model without its pieces") {
  other.put_remark(unbuilt, "faster", "mine");
  fs::remove_all(layout::build_folder(store.root(), piece, hash_text("build")));
  const ImportResult result = import_into_store(store.root(), {.store = other.root()});
  CHECK(result.results == 1);
  CHECK(result.skipped.size() == 1);
  CHECK(other.builds(model).empty());
  CHECK(other.remark(piece, "faster") == "ours");
  CHECK(other.remark(unbuilt, "faster") == "mine");
}

TEST_CASE_FIXTURE(ModelStore, "an imported name goes to the op that was tuned later") {
  Commit commit{.op = {hash_text("edited"), "lone"},
                .build = {hash_text("build")},
                .bucket = {.ranking = {{}}},
                .libraries = {"x"}};
  other.commit(std::move(commit));
  import_into_store(store.root(), {.store = other.root()});
  import_into_store(other.root(), {.store = store.root()});
  CHECK(other.resolve("lone") == hash_text("edited"));
  CHECK(store.resolve("lone") == hash_text("edited"));
}

TEST_CASE_FIXTURE(ModelStore,
                  "gc keeps a piece for as long as its model, and remarks for as long as their op") {
  for (const std::string& op_id : {piece, lone, unbuilt}) make_old(store, op_id);
  collect_garbage({.store = store.root()}, {.max_age_seconds = 3600});
  CHECK(store.op_ids().size() == 2);
  CHECK(store.remark(piece, "faster") == "ours");

  const GcResult by_size = collect_garbage({.store = store.root()}, {.max_bytes = 0});
  REQUIRE(by_size.removed.size() == 2);
  CHECK(by_size.removed[0].op_id == model);
  CHECK(store.op_ids().empty());
}

TEST_CASE("a lead is lost when it is gone, and noise cannot explain that") {
  using enum Lead::Verdict;
  CHECK(judge_lead(2.0, 1.9, 2.0) == Kept);
  CHECK(judge_lead(2.0, 1.2, 1.3) == Kept);  // smaller, but a lead
  CHECK(judge_lead(2.0, 1.02, 1.05) == Lost);
  CHECK(judge_lead(2.0, 0.5, 0.6) == Lost);
  CHECK(judge_lead(1.03, 0.99, 1.0) == Kept);
  CHECK(judge_lead(1.03, 0.9, 0.92) == Lost);
  CHECK(judge_lead(1.3, 0.98, 1.4) == Kept);  // too noisy to say
}

}  // namespace
}  // namespace autotune::driver
