#include "runtime/session/session.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "runtime/text/words.h"

namespace autotune {
namespace {

template <typename Range, typename Spell>
std::string comma_list(const Range& items, const Spell& spell) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + spell(item);
  return text;
}

std::string names_of(const std::vector<Declaration>& declared) {
  return comma_list(declared, [](const Declaration& one) { return quote_name(one.name); });
}

void check_input(const Array& array, const Declaration& declared) {
  const auto name = [&] { return quote_name(declared.name); };
  if (dtype_name(array.dtype) != declared.dtype) {
    bad_input("input {} is {}, but the model takes {}", name(), dtype_name(array.dtype),
              declared.dtype.empty() ? declared.type : declared.dtype);
  }
  if (!declared.has_rank) return;
  if (array.shape.size() != declared.shape.size())
    bad_input("input {} has rank {}, but the model takes rank {}", name(), array.shape.size(),
              declared.shape.size());
  const auto fits = [](std::int64_t size, const DeclaredSize& wanted) {
    return wanted.size < 0 || wanted.size == size;
  };
  if (std::ranges::equal(array.shape, declared.shape, fits)) return;
  bad_input("input {} has the shape [{}], but the model takes [{}]", name(),
            comma_list(array.shape, [](std::int64_t size) { return std::to_string(size); }),
            comma_list(declared.shape, [](const DeclaredSize& one) {
              return one.size >= 0 ? std::to_string(one.size) : one.name.empty() ? "?" : one.name;
            }));
}

const Array& value_named(const Values& values, const std::string& name) {
  const auto found = values.find(name);
  if (found == values.end()) internal_error("a step needs {}, which no step has given", quote_name(name));
  return found->second;
}

std::int64_t lone_integer(const Array& array, DType dtype, std::string_view role) {
  if (array.dtype != dtype || array.count() != 1) bad_input("{} must be one {}", role, dtype_name(dtype));
  return array.integer_at(0);
}

// A bijection of 64 bits in which each depends on all: SplitMix64's.
std::uint64_t scrambled(std::uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

}  // namespace

Session::Session(const std::string& path, std::string_view bytes, const SessionSettings& settings)
    : source_(path, bytes, settings), steps_(source_, settings.threads), seed_(scrambled(settings.seed)) {
  for (const auto* list : {&outline().inputs, &outline().defaults}) {
    for (const Declaration& input : *list) inputs_[input.name] = &input;
  }
  for (const Declaration& output : outline().outputs) outputs_[output.name] = &output;
  profile::start_from_environment();
}

void Session::check_inputs(Values& inputs) const {
  for (auto& [name, array] : inputs) {
    const auto declared = inputs_.find(name);
    if (declared == inputs_.end())
      bad_input("the model has no input {}; it has: {}", quote_name(name), names_of(outline().inputs));
    check_input(array, *(array.declared = declared->second));
  }
  std::vector<Declaration> missing;
  std::ranges::copy_if(outline().inputs, std::back_inserter(missing),
                       [&](const Declaration& input) { return !inputs.contains(input.name); });
  if (!missing.empty()) bad_input("these inputs are missing: {}", names_of(missing));
}

std::vector<Array> Session::run(std::span<const std::string> names, Values inputs) {
  for (const std::string& name : names) {
    if (!outputs_.contains(name))
      bad_input("the model has no output {}; it has: {}", quote_name(name), names_of(outline().outputs));
  }
  check_inputs(inputs);
  run_graph("", outline().outputs, inputs);
  std::vector<Array> results;
  const auto give = [&](const std::string& name) {
    const Array& array = value_named(inputs, name);
    const bool is_own = array.owner && std::ranges::count(results, array.data, &Array::data) == 0;
    results.push_back(is_own ? array : pool_->copy_of(array));
  };
  std::ranges::for_each(names, give);
  if (names.empty()) std::ranges::for_each(outline().outputs, give, &Declaration::name);
  pool_->end_run();
  return results;
}

void Session::run_graph(const std::string& scope, std::span<const Declaration> outputs, Values& values) {
  while (!std::ranges::all_of(outputs, [&](const Declaration& one) { return values.contains(one.name); })) {
    const std::size_t count_before = values.size();
    std::array<std::uint64_t, 2> keys{};
    StepTable::Choice choice =
        steps_.choose(scope, values, {DType::I64, {2}, {1}, reinterpret_cast<char*>(keys.data())});
    if (const ControlStep* control = choice.control) {
      const auto branch = [&] {
        const bool holds =
            lone_integer(value_named(values, control->inputs.at(0)), DType::Bool, "an If's condition") != 0;
        return run_subgraph(control->graphs[holds ? 0 : 1], {}, values);
      };
      std::vector<Array> results = control->graphs.size() == 1 ? run_loop(*control, values) : branch();
      if (results.size() < control->outputs.size()) bad_input("a graph gives fewer outputs than its node");
      for (std::size_t i = 0; i < control->outputs.size(); ++i) {
        if (!control->outputs[i].empty()) values.insert_or_assign(control->outputs[i], std::move(results[i]));
      }
    } else {
      if (choice.call.is_random) {
        const std::uint64_t draw = scrambled(++draws_);
        keys = {scrambled(seed_ + draw), draw};
      }
      choice.variant->run(*choice.kernel, std::move(choice.call), *pool_, values);
    }
    if (values.size() == count_before) internal_error("a step of the model gave no new value");
  }
}

std::vector<Array> Session::run_subgraph(const Subgraph& graph, std::vector<Array> arguments, Values values) {
  if (arguments.size() != graph.inputs.size())
    bad_input("a graph takes {} inputs, but its node gives {}", graph.inputs.size(), arguments.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    arguments[i].declared = &graph.inputs[i];
    values.insert_or_assign(graph.inputs[i].name, std::move(arguments[i]));
  }
  run_graph(graph.scope, graph.outputs, values);
  std::vector<Array> results;
  results.reserve(graph.outputs.size());
  for (const Declaration& output : graph.outputs) results.push_back(value_named(values, output.name));
  return results;
}

// Its inputs are a count, a condition and what is carried. Its body gives the last two, and what is gathered.
std::vector<Array> Session::run_loop(const ControlStep& loop, const Values& values) {
  const Subgraph& body = loop.graphs[0];
  const auto as_declared = [&](std::size_t input, DType dtype, auto number) {
    const bool is_list = input < body.inputs.size() && body.inputs[input].shape.size() == 1;
    Array array = pool_->take(dtype, Extents(is_list ? 1 : 0, 1));
    std::memcpy(array.data, &number, sizeof number);
    return array;
  };
  const bool has_count = !loop.inputs.at(0).empty(), has_condition = !loop.inputs.at(1).empty();
  const std::int64_t count =
      has_count ? lone_integer(value_named(values, loop.inputs[0]), DType::I64, "a Loop's count") : INT64_MAX;
  std::vector<Array> state{has_condition ? value_named(values, loop.inputs[1])
                                         : as_declared(1, DType::Bool, true)};
  for (const std::string& name : std::span(loop.inputs).subspan(2))
    state.push_back(value_named(values, name));
  if (body.outputs.size() < state.size())
    bad_input("a Loop's body must give a condition, and all that it carries");

  std::vector<std::vector<Array>> gathered(body.outputs.size() - state.size());
  const auto goes_on = [&] { return lone_integer(state[0], DType::Bool, "a Loop's condition") != 0; };
  for (std::int64_t iteration = 0; iteration < count && goes_on(); ++iteration) {
    const std::size_t carried = state.size();
    state.insert(state.begin(), as_declared(0, DType::I64, iteration));
    state = run_subgraph(body, std::move(state), values);
    for (std::size_t i = 0; i < gathered.size(); ++i) gathered[i].push_back(std::move(state[carried + i]));
    state.resize(carried);
  }
  for (std::size_t i = state.size(); const std::vector<Array>& parts : gathered)
    state.push_back(stack(parts, body.outputs[i++]));
  state.erase(state.begin());
  return state;
}

Array Session::stack(const std::vector<Array>& parts, const Declaration& declared) {
  Extents shape{std::ssize(parts)};
  if (parts.empty()) {
    for (const DeclaredSize& one : declared.shape) shape.push_back(std::max<std::int64_t>(one.size, 0));
    const std::optional<DType> dtype = parse_dtype(declared.dtype);
    if (!dtype || !declared.has_rank)
      bad_input("a Loop never runs, and does not declare the type and shape of {}",
                quote_name(declared.name));
    return pool_->take(*dtype, shape);
  }
  shape.insert(shape.end(), parts[0].shape.begin(), parts[0].shape.end());
  Array whole = pool_->take(parts[0].dtype, shape);
  Array place{whole.dtype, parts[0].shape, {whole.strides.begin() + 1, whole.strides.end()}, whole.data};
  for (const Array& part : parts) {
    if (part.shape != place.shape || part.dtype != place.dtype)
      bad_input("{} differs in its shape from one iteration to the next", quote_name(declared.name));
    copy_array(part, place);
    place.data += whole.strides[0] * byte_size(whole.dtype);
  }
  return whole;
}

}  // namespace autotune
