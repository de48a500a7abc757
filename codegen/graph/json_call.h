// One node of a JSON graph as its op sees it, and the tables of ops.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <span>

#include "codegen/graph/json_ops.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::codegen {

struct JsonCall {
  GraphBuilder& builder;
  const JsonOperands& operands;
  const JsonFields& keys;
  Primitive primitive;

  const Value& operator[](std::size_t i) const {
    if (!operands[i]) bad_input("operand {} must not be null", i + 1);
    return *operands[i];
  }
  std::optional<Value> optional(std::size_t i) const {
    return i < operands.size() ? operands[i] : std::nullopt;
  }
  ReducedAxes dims() const { return keys.has("dim") ? ReducedAxes(keys.integers("dim")) : std::nullopt; }
  bool keepdim() const { return keys.flag("keepdim"); }
  std::optional<Size> size(std::string_view key) const {
    return keys.has(key) ? std::optional(keys.size(key)) : std::nullopt;
  }
  Value number(std::string_view key) const;
  // An op's `dtype` key converts its operand first.
  Value typed_operand() const {
    return keys.has("dtype") ? builder.cast((*this)[0], keys.dtype("dtype")) : (*this)[0];
  }
  // Which of `options` the key holds; the first if it is absent.
  std::string choice(std::string_view key, std::initializer_list<std::string_view> options) const {
    if (!keys.has(key)) return std::string(*options.begin());
    std::string chosen = ascii_lower(keys.text(key));
    if (std::ranges::count(options, chosen) > 0) return chosen;
    std::string listed;
    for (const std::string_view option : options)
      listed += (listed.empty() ? "" : " or ") + quote_name(option);
    bad_input("'{}' takes {}, not {}", key, listed, quote_name(keys.text(key)));
  }
};

struct JsonOp {
  std::string_view name;
  std::size_t fewest_operands, most_operands;
  std::string_view keys;
  Value (*build)(const JsonCall&);
  Primitive primitive = Primitive::Constant;
};

// Convolutions, pools and resizing.
std::span<const JsonOp> json_window_ops();
// Scans, scatters and sorts.
std::span<const JsonOp> json_line_ops();

}  // namespace autotune::codegen
