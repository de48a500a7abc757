#include "codegen/emit/print_program.h"

#include <fmt/format.h>

#include <map>
#include <set>
#include <vector>

#include "codegen/emit/spelling.h"

namespace autotune::codegen {
namespace {

// Drops the mark that runtime_size() gives a name.
std::string size_text(const Size& size) {
  std::string text = size.str();
  std::erase_if(text, [](char c) { return c < ' '; });
  return text;
}

std::string as_operand(const std::string& text) {
  return text.find_first_of(" /%") == std::string::npos ? text : "(" + text + ")";
}

class StageText {
 public:
  StageText(const Stage& stage, const std::vector<Buffer>& buffers)
      : stage_(stage), ir_(stage.ir), buffers_(buffers) {}

  std::string print(int number) && {
    text_ = fmt::format("\n{} {}",
                        stage_.line         ? primitive_name(stage_.line->op)
                        : stage_.attention  ? "attention"
                        : stage_.is_product ? "product"
                                            : "stage",
                        number);
    if (!stage_.outer.empty()) text_ += " for " + loops(stage_.outer);
    text_ += ":\n";
    const std::string inner = stage_.inner.empty() ? "" : " for " + loops(stage_.inner);
    for (const ElementAccess& store : stage_.inner_stores) print_store(store, inner);
    for (std::size_t at = 0; at < stage_.row_stores.size(); ++at)
      print_store(stage_.row_stores[at], stage_.line ? " for " + loops({stage_.line->vars[at]}) : "");
    return std::move(text_);
  }

 private:
  void print_store(const ElementAccess& store, const std::string& inner) {
    const std::string stored = value(store.value), target = element(store.buffer, store.index);
    text_ += fmt::format("  {} = {}{}\n", target, stored, inner);
  }

  std::string variable(VarId var) {
    return fmt::format("i{}", variables_.try_emplace(var, variables_.size()).first->second);
  }

  std::string loops(const std::vector<VarId>& vars) {
    std::vector<std::string> parts;
    for (const VarId var : vars) {
      parts.push_back(fmt::format("{} < {}", variable(var), size_text(ir_.end(var))));
      if (const auto& limit = ir_.atom(var).limit) parts.back() += " and < " + index(*limit);
    }
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  std::string atom(AtomId id) {
    const Atom& entry = ir_.atom(id);
    if (entry.kind == AtomKind::Var) return variable(id);
    if (entry.kind == AtomKind::Value) return value(entry.value);
    return fmt::format("{} {} {}", as_operand(index(entry.operand)), entry.kind == AtomKind::Div ? "//" : "%",
                       as_operand(size_text(entry.divisor)));
  }

  std::string index(const Index& sum) {
    std::string text;
    const auto add = [&](const std::string& part) {
      text += text.empty() ? part : part.starts_with('-') ? " - " + part.substr(1) : " + " + part;
    };
    for (const Term& term : sum.terms) {
      const std::string name = atom(term.atom);
      add(term.scale == 1 ? name : as_operand(size_text(term.scale)) + "*" + as_operand(name));
    }
    if (sum.offset != 0 || text.empty()) add(size_text(sum.offset));
    return text;
  }

  std::string element(BufferId buffer, const Index& at) {
    return fmt::format("{}[{}]", buffer_name(buffers_[buffer], buffer), index(at));
  }

  // Prints its line first, if it has none yet.
  std::string value(ValueId id) {
    const IrValue& entry = ir_[id];
    if (entry.kind == Kind::Constant)
      return is_float(entry.dtype) ? fmt::format("{}", entry.real()) : std::to_string(entry.integer);
    if (!values_.contains(id)) {
      const std::string formula = expression(entry);
      text_ += fmt::format("  v{}: {} = {}\n", values_.size(), dtype_name(entry.dtype), formula);
      values_.try_emplace(id, values_.size());
    }
    return fmt::format("v{}", values_.at(id));
  }

  std::string expression(const IrValue& entry) {
    std::vector<std::string> args;
    args.reserve(entry.args.size());
    for (const ValueId arg : entry.args) args.push_back(value(arg));
    switch (entry.kind) {
      case Kind::Index:
        return index(entry.index);
      case Kind::IsNegative:
        return index(entry.index) + " < 0";
      case Kind::Load:
        return element(entry.buffer, entry.index) + (ir_.known_truth(entry.args[0]) ? "" : " if " + args[0]);
      case Kind::Reduce:
        return fmt::format("{}({} for {})", primitive_name(entry.op), args[0], loops(entry.over));
      case Kind::Require:
        return fmt::format("{}, failing with {} if {}", args[0], entry.integer, args[1]);
      default:
        return fmt::format("{}({})", entry.kind == Kind::Call ? entry.function : primitive_name(entry.op),
                           fmt::join(args, ", "));
    }
  }

  const Stage& stage_;
  const Ir& ir_;
  const std::vector<Buffer>& buffers_;
  std::map<VarId, std::size_t> variables_;
  std::map<ValueId, std::size_t> values_;
  std::string text_;
};

}  // namespace

std::string print_program(const Program& program) {
  std::set<BufferId> used;
  std::string stages;
  for (int number = 0; const Stage& stage : program.stages) {
    for (const ElementAccess& access : stage.accesses()) used.insert(access.buffer);
    stages += StageText(stage, program.buffers).print(number++);
  }
  std::string text;
  for (const BufferId id : used) {
    const Buffer& buffer = program.buffers[id];
    text += fmt::format("{}: {}[{}]\n", buffer_name(buffer, id), dtype_name(buffer.dtype),
                        size_text(buffer.span));
  }
  return text + stages;
}

}  // namespace autotune::codegen
