// A temporary store, and commits of toy_kernel.c to it.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/store/store.h"
#include "runtime/system/cpu.h"
#include "runtime/system/files.h"

namespace autotune {

inline Signature toy_signature() {
  const Symbol rows{"T", 0, 64};
  const Shape matrix = {Size::of(rows), 4};
  return {{rows},
          {{"x", DType::F32, matrix, {4, 1}}, {"weight", DType::F32, {4}, {1}, true}},
          {{"y", DType::F32, matrix, {4, 1}}}};
}

class ToyStore {
 public:
  ToyStore() : store(make_root() + "/store") {}
  ~ToyStore() { std::filesystem::remove_all(std::filesystem::path(store.root()).parent_path()); }
  ToyStore(const ToyStore&) = delete;
  ToyStore& operator=(const ToyStore&) = delete;

  // One rank for each bias. The bias is also appended to the library, so that each has a file of its own.
  Commit draft(const std::vector<int>& biases, const std::string& build = "build") {
    Commit commit{{hash_text("toy"), "layers.0/Toy", toy_signature(), "source"},
                  {hash_text(build), "cpu", "cpu", host_cpu().architecture, {}, host_cpu().model, 1},
                  {{0}, {64}, {64}}};
    commit.alias = "layers_0_toy";
    for (const int bias : biases) {
      commit.bucket.ranking.push_back({"", fmt::format(R"({{"BIAS":{},"FORM":"rows"}})", bias), 10, 9, 11});
      libraries_.push_back(std::make_unique<std::string>(*try_read_file(library) + std::to_string(bias)));
      commit.libraries.emplace_back(*libraries_.back());
    }
    return commit;
  }

  const Store store;
  const char* library = TOY_KERNEL;

 private:
  static std::string make_root() {
    std::string pattern = std::filesystem::temp_directory_path() / "autotune-test-XXXXXX";
    return mkdtemp(pattern.data());
  }

  std::vector<std::unique_ptr<std::string>> libraries_;
};

}  // namespace autotune
