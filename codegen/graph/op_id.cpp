// Every byte that is hashed here is part of the frozen recipe, and so are the builder's expansions.
#include "codegen/graph/op_id.h"

#include <fmt/format.h>

#include <bit>
#include <map>

#include "runtime/base/hash.h"

namespace autotune::codegen {
namespace {

// Spells sizes with their symbols named by position.
class AnonymousSizes {
 public:
  explicit AnonymousSizes(const std::vector<Symbol>& symbols) {
    for (const Symbol& symbol : symbols) {
      renamed_.push_back({fmt::format("s{:02}", renamed_.size()), symbol.min, symbol.max});
      names_[symbol.name] = renamed_.back().name;
    }
  }

  std::string spell(const Shape& shape) {
    std::string text = "[";
    for (const Size& size : shape) text += spell_one(size) + ",";
    return text + "]";
  }

 private:
  std::string spell_one(const Size& size) {
    if (const auto value = size.constant()) return std::to_string(*value);
    const auto [entry, is_new] = spelt_.try_emplace(size);
    // The terms are ordered by name, so the renamed text is read once more.
    if (is_new) entry->second = Size::parse(rename(size.str()), renamed_).str();
    return entry->second;
  }

  std::string rename(const std::string& text) const {
    std::string result;
    for (std::size_t begin = 0; begin < text.size();) {
      const std::size_t end = std::max(text.find_first_of(" +-*/%(),", begin), begin + 1);
      const std::string token = text.substr(begin, end - begin);
      const auto name = names_.find(token);
      result += name == names_.end() ? token : name->second;
      begin = end;
    }
    return result;
  }

  std::vector<Symbol> renamed_;
  std::map<std::string, std::string> names_;
  std::map<Size, std::string> spelt_;
};

}  // namespace

std::string op_id(const Graph& graph) {
  const Signature& signature = graph.signature;
  AnonymousSizes sizes(signature.symbols);

  // A node's digest covers its operands' digests, so the order of the nodes plays no part.
  std::vector<std::string> digests;
  digests.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    std::string text =
        fmt::format("{} {} {} {} {:x} {} {} {} [{}]", primitive_name(node.op), dtype_name(node.dtype),
                    sizes.spell(node.shape), node.input, std::bit_cast<std::uint64_t>(node.real),
                    node.integer, sizes.spell({node.size}), node.step, fmt::join(node.dims, ","));
    for (const NodeId arg : node.args) text += digests[arg];
    digests.push_back(hash_text(text));
  }

  const auto layout = [&](const TensorSpec& spec) {
    return fmt::format("{} {} {}", dtype_name(spec.dtype), sizes.spell(spec.shape),
                       sizes.spell(spec.strides));
  };
  std::string text = "autotune graph 1\n";
  for (const Symbol& symbol : signature.symbols)
    text += fmt::format("symbol {} {}\n", symbol.min, symbol.max);
  for (std::size_t i = 0; i < signature.inputs.size(); ++i) {
    text += fmt::format("input {} {}", layout(signature.inputs[i]), signature.inputs[i].constant);
    if (const auto& value = graph.input_data[i].value) {
      text += hash_text({reinterpret_cast<const char*>(value->bytes.data()), value->bytes.size()});
    }
    text += '\n';
  }
  for (std::size_t i = 0; i < signature.outputs.size(); ++i) {
    const TensorSpec& output = signature.outputs[i];
    text +=
        fmt::format("output {} {} {}\n", layout(output), output.into.value_or(-1), digests[graph.results[i]]);
  }
  return hash_text(text);
}

}  // namespace autotune::codegen
