#include "driver/core/memo.h"

#include <algorithm>
#include <filesystem>

#include "runtime/base/error.h"
#include "runtime/store/layout.h"
#include "runtime/store/store.h"
#include "runtime/system/files.h"

namespace autotune::driver {
namespace {

constexpr std::size_t kMostAnswersKept = 256;

void forget_oldest(const std::string& folder) {
  const std::vector<std::string> names = list_folder(folder);
  if (names.size() <= kMostAnswersKept) return;
  std::error_code ignored;
  const auto written = [&](const std::string& name) {
    return std::filesystem::last_write_time(folder + "/" + name, ignored);
  };
  std::filesystem::remove(folder + "/" + std::ranges::min(names, {}, written), ignored);
}

}  // namespace

std::string Memo::folder() const { return Store(store_).root() + "/" + kind_; }

std::optional<std::string> Memo::read() const {
  try {
    return layout::unseal(try_read_file(folder() + "/" + key_).value_or(""));
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Memo::write(const std::string& bytes, MakesStore makes_store) const {
  publish(layout::seal(bytes), makes_store);
}

std::optional<std::string> Memo::keep_file(const std::string& bytes) const {
  return publish(bytes, MakesStore::Yes) ? std::optional(std::filesystem::absolute(folder() + "/" + key_))
                                         : std::nullopt;
}

bool Memo::publish(const std::string& bytes, MakesStore makes_store) const {
  try {
    const Store store(store_);
    if (makes_store == MakesStore::OnlyTheUsual && !store_.empty() && !path_exists(store.root() + "/kernels"))
      return false;
    store.create();
    layout::publish_unless_present(folder() + "/" + key_, bytes);
    forget_oldest(folder());
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace autotune::driver
