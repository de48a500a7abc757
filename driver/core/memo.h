// The store's memory of one answer. Without it the answer is only slower, so no fault here is an error.
#pragma once

#include <optional>
#include <string>

namespace autotune::driver {

class Memo {
 public:
  // A --store that is not there yet may be a slip of the pen.
  enum class MakesStore { OnlyTheUsual, Yes };

  // `kind` names a folder of the store, which keeps the latest few hundred.
  Memo(std::string store, std::string kind, std::string key)
      : store_(std::move(store)), kind_(std::move(kind)), key_(std::move(key)) {}

  std::optional<std::string> read() const;
  void write(const std::string& bytes, MakesStore makes_store = MakesStore::OnlyTheUsual) const;
  // As a plain file, whose key is its checksum. Returns its path.
  std::optional<std::string> keep_file(const std::string& bytes) const;

 private:
  bool publish(const std::string& bytes, MakesStore makes_store) const;
  std::string folder() const;

  std::string store_, kind_, key_;
};

}  // namespace autotune::driver
