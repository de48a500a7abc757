// Typed access to the keys of a JSON object, with errors that name the key.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/dtype.h"
#include "runtime/base/error.h"
#include "runtime/base/size.h"

namespace autotune::codegen {

// Runs `step`, and puts `context()` before the message of any BadInput that it throws.
template <typename Context, typename Step>
decltype(auto) with_context(const Context& context, const Step& step) {
  try {
    return step();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadInput) throw;
    bad_input("{}: {}", context(), error.what());
  }
}

// A value for a message: its text if that is short, else its kind.
std::string describe_json(const nlohmann::ordered_json& value);

// The number that "inf", "-inf" or "nan" stands for.
std::optional<double> non_finite_number(std::string_view word);

// A key whose value is null counts as absent. Every getter throws BadInput if its key is absent or of
// another type.
class JsonFields {
 public:
  explicit JsonFields(const nlohmann::ordered_json& object, std::span<const Symbol> symbols = {});

  // Refuses any key but these, which are separated by spaces, and those that hold remarks.
  void allow_only(std::string_view keys) const;

  bool has(std::string_view key) const;
  const nlohmann::ordered_json& at(std::string_view key) const;
  const nlohmann::ordered_json& list(std::string_view key) const;
  const std::string& text(std::string_view key) const;
  bool flag(std::string_view key, bool fallback = false) const;
  double real(std::string_view key) const;
  double real(std::string_view key, double fallback) const { return has(key) ? real(key) : fallback; }
  std::int64_t integer(std::string_view key) const;
  std::int64_t integer(std::string_view key, std::int64_t fallback) const {
    return has(key) ? integer(key) : fallback;
  }
  std::vector<std::int64_t> integers(std::string_view key) const;  // one number is a list of one
  std::vector<double> reals(std::string_view key) const;           // so it is here
  Size size(std::string_view key) const;
  Shape sizes(std::string_view key) const;
  DType dtype(std::string_view key) const;

 private:
  Size to_size(std::string_view key, const nlohmann::ordered_json& value) const;

  const nlohmann::ordered_json& object_;
  std::span<const Symbol> symbols_;
};

}  // namespace autotune::codegen
