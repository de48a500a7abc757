// The sizes that a model's inputs leave open. Each is a symbol of its own until a node relates it to others.
//
// A reading that a size stops teaches something here, and the model is then read again. So whatever is learnt
// only narrows the calls that the op takes, and never changes a result.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "codegen/graph/builder.h"
#include "driver/core/buckets.h"
#include "driver/onnx/model.h"

namespace autotune::driver::onnx {

class OpenSizes {
 public:
  // A file's op id hashes the usual ranges. A session has the widest that the nodes allow.
  enum class Ranges : std::uint8_t { Usual, Widest };

  // Ranges grow to hold the `given` inputs and each of `dims`.
  OpenSizes(const Model& model, const std::map<std::string, Tensor>& given, const Dims& dims, Ranges ranges);

  // Of a value whose rank is declared. It declares the symbols that the builder lacks.
  Shape shape_of(const ValueInfo& value, codegen::GraphBuilder& builder);
  // A size that an element of a value gives.
  Size size_from_value(const std::string& name, std::int64_t given, bool is_count,
                       codegen::GraphBuilder& builder);
  // Of those symbols that the given inputs settle.
  SymbolValues given_values(std::span<const Symbol> symbols);

  // Each of these returns whether it learnt anything.

  // From what the builder has just refused: a window that must fit, or two sizes that must be equal.
  bool learn_from(const codegen::GraphBuilder& builder);
  // A model that takes the first `length` rows of a table of positions is valid only while there are that
  // many.
  bool learn_maxima(const std::map<Size, std::int64_t>& limits, std::span<const Symbol> symbols);
  // A size that is named "past + new" is that sum, unless the nodes or the given inputs say otherwise.
  bool learn_named_sums(std::span<const Symbol> symbols);
  // The last resorts, mildest first. A bound that cannot be proved for a wide range often can for a narrow
  // one.
  bool narrow_ranges();
  // For values that decide more than sizes, such as axes.
  bool fix_sizes_from_values();
  // For a model that branches on its sizes. At first each is only told from 0 and 1, and then it is fixed.
  bool tell_from_one();
  bool fix_all();

 private:
  struct OpenSize {
    std::string declared_name;
    std::string name;  // as an identifier
    std::optional<std::int64_t> given;
    std::optional<Size> definition;  // in other symbols; then it has none of its own
    std::int64_t multiple = 1;       // it is so many times its symbol
    bool is_cache = false;           // its tensor starts a Concat along it
    bool may_be_empty = false;
    bool is_value = false;   // an element of an input, and no count
    std::int64_t least = 0;  // of its symbol, where the nodes need it
    std::optional<std::int64_t> most;

    std::string symbol_name() const;
  };

  OpenSize& find_or_add(const ValueInfo& value, std::size_t axis);
  OpenSize& owner_of(const Symbol& symbol);
  OpenSize& named(const std::string& key, std::optional<std::int64_t> given);
  std::int64_t most_of(const OpenSize& size) const;
  bool fix(const std::function<bool(OpenSize&)>& changes);
  void mark_caches(const Model& graph);
  Symbol symbol_of(const OpenSize& size) const;
  Size value_of(const OpenSize& size, codegen::GraphBuilder& builder);
  std::optional<std::int64_t> given_value(const Size& size);

  bool learn_minimum(const Size& margin, std::span<const Symbol> symbols);
  bool learn_slack(const Size& margin, const Size& gap, std::span<const Symbol> symbols);
  bool equate(const Size& a, const Size& b, std::span<const Symbol> symbols);
  bool define(const Symbol& symbol, const Size& definition, std::span<const Symbol> symbols);
  bool learn_bound(const Symbol& symbol, const Size& gap);
  bool learn_multiple(const Symbol& symbol, const Size& gap);

  const Model& model_;
  const std::map<std::string, Tensor>& given_;
  const Dims& dims_;
  std::map<std::string, OpenSize> sizes_;  // by declared name, or else by input and axis
  std::set<std::string> names_;
  std::size_t widest_range_, range_;  // indices into the list of maxima
};

}  // namespace autotune::driver::onnx
