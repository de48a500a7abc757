#include <autotune/runtime.h>
#include <doctest/doctest.h>

#include "toy_store.h"

namespace autotune {
namespace {

struct Claims {
  Naming file(const std::string& path) const {
    const std::filesystem::path whole = std::filesystem::path(toy.store.root()).parent_path() / path;
    make_folders(whole.parent_path());
    publish_file(whole, "");
    return later(naming_of_file(whole, path.ends_with(".onnx")));
  }

  Naming later(Naming naming = {}) const {
    naming.time = ++clock;
    return naming;
  }

  void name(const std::string& op, const Naming& naming) const {
    toy.store.add_name({hash_text(op), "main_graph"}, "main_graph", naming);
  }

  bool gives(const char* label, const char* op) const { return toy.store.resolve(label) == hash_text(op); }
  bool refuses(const char* label) const {
    const AutotuneOpenOptions options{sizeof options, toy.store.root().c_str(), 1};
    AutotuneKernel* kernel = nullptr;
    return autotune_open(label, &options, &kernel) == AUTOTUNE_ERROR_ARGUMENT;
  }

  ToyStore toy;
  mutable std::int64_t clock = 0;
};

TEST_CASE_FIXTURE(Claims, "a name that two files claim is refused, and each model answers to its file") {
  name("float", file("minilm/onnx/model.onnx"));
  CHECK(gives("model", "float"));
  name("int8", file("twin/onnx/model.onnx"));
  for (const char* label : {"main_graph", "model.onnx", "model", "onnx/model"}) CHECK(refuses(label));
  for (const char* op : {"float", "int8"})
    CHECK(std::string(autotune_last_error()).find(hash_text(op)) != std::string::npos);
  CHECK(gives("minilm/onnx/model.onnx", "float"));
  CHECK(gives("twin/onnx/model", "int8"));

  Naming outright = file("minilm/onnx/model.onnx");
  outright.force = Naming::Force::Sole;
  name("float", outright);
  CHECK(gives("main_graph", "float"));
  CHECK(refuses("model.onnx"));
}

TEST_CASE_FIXTURE(Claims,
                  "an edited file moves its name, and an earlier reading of it does not move it back") {
  const Naming slow_search = file("op.json");
  name("old", slow_search);
  name("new", file("op.json"));
  name("old", slow_search);
  name("old", later({.force = Naming::Force::Weak}));
  CHECK(gives("main_graph", "new"));
  CHECK_FALSE(toy.store.resolve("op.json"));
}

TEST_CASE_FIXTURE(Claims, "copies of a file share a name until one of them changes") {
  name("same", file("a/op.json"));
  name("same", file("b/op.json"));
  name("same", later());
  CHECK(gives("main_graph", "same"));
  name("edited", file("b/op.json"));
  CHECK(refuses("main_graph"));
  name("from no file", later());
  CHECK(gives("main_graph", "from no file"));
}

TEST_CASE_FIXTURE(Claims, "pending ops take a free name, unless two want it") {
  name("one", later({.force = Naming::Force::Weak}));
  CHECK(gives("main_graph", "one"));
  name("two", later({.force = Naming::Force::Weak}));
  CHECK(refuses("main_graph"));
  name("one", file("op.json"));
  CHECK(gives("main_graph", "one"));
}

TEST_CASE_FIXTURE(Claims, "a claim from the future does not hold a name") {
  name("old", {.time = microseconds_since_1970() + 1'000'000'000});
  name("new", {});
  CHECK(gives("main_graph", "new"));
}

TEST_CASE_FIXTURE(Claims, "a damaged claim does not leave the name to its rival") {
  const Naming damaged = file("a.onnx");
  name("a", damaged);
  name("b", file("b.onnx"));
  publish_file(fmt::format("{}/names/{}/{}", toy.store.root(), hash_text("main_graph"), damaged.file_id),
               "?");
  CHECK_FALSE(toy.store.resolve("main_graph"));
}

TEST_CASE_FIXTURE(Claims, "one op from many temporary folders leaves few claims") {
  for (int run = 0; run < 20; ++run) name("same", file(fmt::format("{}/op.json", run)));
  CHECK(list_folder(toy.store.root() + "/names/" + hash_text("main_graph")).size() == 16);
}

}  // namespace
}  // namespace autotune
